kubestep_install_path: /usr/local/bin/kubestep
