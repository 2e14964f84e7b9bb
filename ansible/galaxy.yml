namespace: kubestep
name: control_plane
version: 0.0.0 # scripts/collection sets it
description: Upgrade kubeadm control planes with kubestep, one proved step at a time
authors: [The kubestep authors]
readme: README.md
license_file: LICENSE
tags: [kubernetes, infrastructure, linux]
