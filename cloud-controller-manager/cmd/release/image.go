package main

import (
	"bytes"
	"encoding/json"
	"io"
	"path"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// repository is under localhost so that no runtime ever pulls that name from elsewhere.
const repository = "localhost/fairlead"

// dockerEntry is what Docker's own archives have in manifest.json. With one, an
// OCI layout is such an archive too.
type dockerEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (r release) writeImages() error {
	for _, p := range r.platforms {
		layout, err := r.image(p)
		if err != nil {
			return err
		}
		if _, err := publish(r.name("image", p.arch)+".tar", func(w io.Writer) error { return layout.writeTar(w, r.time) }); err != nil {
			return err
		}
	}
	return nil
}

// image returns an OCI layout with one image of one layer.
func (r release) image(p platform) (tree, error) {
	var compressed bytes.Buffer
	plain := digest.SHA256.Digester()
	if err := rootFS(p).writeTarGz(&compressed, plain.Hash(), r.time); err != nil {
		return nil, err
	}

	layout := tree{}
	addBlob := func(mediaType string, content []byte) oci.Descriptor {
		blob := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
		layout[blobPath(blob)] = file{content: content}
		return blob
	}
	name, schema := repository+":"+r.version, specs.Versioned{SchemaVersion: 2}
	runsOn := oci.Platform{OS: p.os, Architecture: p.arch}
	labels := map[string]string{
		oci.AnnotationTitle: "Fairlead", oci.AnnotationVersion: r.version,
		oci.AnnotationRevision: r.commit, oci.AnnotationCreated: r.time.Format(time.RFC3339),
	}

	layer := addBlob(oci.MediaTypeImageLayerGzip, compressed.Bytes())
	config := addBlob(oci.MediaTypeImageConfig, encode(oci.Image{
		Created:  &r.time,
		Platform: runsOn,
		Config:   oci.ImageConfig{User: user, Entrypoint: []string{entrypoint}, Env: []string{"PATH=" + path.Dir(entrypoint)}, Labels: labels},
		RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{plain.Digest()}},
		History:  []oci.History{{Created: &r.time, CreatedBy: "make image"}},
	}))
	manifest := addBlob(oci.MediaTypeImageManifest, encode(oci.Manifest{
		Versioned: schema, MediaType: oci.MediaTypeImageManifest, Config: config, Layers: []oci.Descriptor{layer}, Annotations: labels,
	}))
	manifest.Platform, manifest.Annotations = &runsOn, map[string]string{oci.AnnotationRefName: name, "io.containerd.image.name": name}

	layout[oci.ImageLayoutFile] = file{content: encode(oci.ImageLayout{Version: oci.ImageLayoutVersion})}
	layout[oci.ImageIndexFile] = file{content: encode(oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{manifest}})}
	layout["manifest.json"] = file{content: encode([]dockerEntry{{Config: blobPath(config), RepoTags: []string{name}, Layers: []string{blobPath(layer)}}})}
	return layout, nil
}

func blobPath(blob oci.Descriptor) string {
	return path.Join(oci.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
}

func encode[T oci.Image | oci.Manifest | oci.Index | oci.ImageLayout | []dockerEntry](document T) []byte {
	encoded, _ := json.Marshal(document) // These types always marshal.
	return encoded
}
