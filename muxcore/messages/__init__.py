"""Messages to launches and jobs: one mailbox, and one way to deliver from it."""
