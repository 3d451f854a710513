// A plain address, such as a notification's, gets no cookie. This origin's storage knows the path that does.
const root = localStorage.getItem("root");
if (root) location.replace(root + location.pathname + location.search);
