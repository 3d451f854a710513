from_debian sshd:openssh-server ssh:openssh-client
$as_root mkdir -p /run/sshd  # an sshd that root starts insists on it
