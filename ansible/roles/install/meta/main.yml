galaxy_info:
  author: The kubestep authors
  description: Puts the collection's kubestep binary for the node's architecture on the node
  license: Apache-2.0
  min_ansible_version: "2.14"
