package cri

import (
	"cmp"
	"context"
	"errors"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kubestep/manifest"
	"kubestep/node/kubelet"
)

const pullTimeout = 30 * time.Minute

// imageSpec names an image as the kubelet does. With a signature policy, which its packages set, CRI-O creates no
// container without the second field.
func imageSpec(image manifest.Image) *api.ImageSpec {
	return &api.ImageSpec{Image: string(image), UserSpecifiedImage: string(image)}
}

// ImageDirectory returns a path on the file system that holds the runtime's images.
func (c *Client) ImageDirectory(ctx context.Context) (string, error) {
	response, err := call(ctx, callTimeout, c.images.ImageFsInfo, &api.ImageFsInfoRequest{})
	if filesystems := response.GetImageFilesystems(); len(filesystems) > 0 {
		return filesystems[0].GetFsId().GetMountpoint(), nil
	}
	return "", cmp.Or(err, errors.New("the runtime names no file system for its images"))
}

// ImageID returns an image's ID, or "" if it is not on the node.
func (c *Client) ImageID(ctx context.Context, image manifest.Image) (string, error) {
	request := &api.ImageStatusRequest{Image: imageSpec(image)}
	response, err := call(ctx, callTimeout, c.images.ImageStatus, request)
	return response.GetImage().GetId(), err
}

// Pull fetches an image as the kubelet does: with each credential in turn, or anonymously if there is none.
func (c *Client) Pull(ctx context.Context, image manifest.Image, credentials []kubelet.Credential) error {
	logins := []*api.AuthConfig{nil}
	if len(credentials) > 0 {
		logins = nil
	}
	for _, credential := range credentials {
		logins = append(logins, &api.AuthConfig{Username: credential.Username, Password: credential.Password})
	}
	var failures []error
	for _, login := range logins {
		request := &api.PullImageRequest{Image: imageSpec(image), Auth: login}
		_, err := call(ctx, pullTimeout, c.images.PullImage, request)
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
