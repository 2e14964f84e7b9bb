version: 0.1
http: {addr: ":5000"}
storage:
  filesystem: {rootdirectory: /var/lib/docker-registry/open}
