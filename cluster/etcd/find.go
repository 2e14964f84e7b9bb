package etcd

import "kubestep/manifest"

// Find reads how to reach a node's etcd, stacked or external, from its manifests. It opens no file.
func Find(files []manifest.File) (Access, error) {
	if file, err := manifest.Find(files, manifest.Etcd); err == nil {
		return Local(file)
	}
	apiServer, err := manifest.Find(files, manifest.APIServer)
	if err != nil {
		return Access{}, err
	}
	return External(apiServer)
}
