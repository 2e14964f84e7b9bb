version: 0.1
http: {addr: ":5001"}
storage:
  filesystem: {rootdirectory: /var/lib/docker-registry/private}
auth:
  htpasswd: {realm: lab, path: /etc/docker/registry/htpasswd}
