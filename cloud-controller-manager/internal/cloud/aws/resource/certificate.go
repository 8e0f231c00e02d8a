package resource

import (
	sdk "github.com/aws/aws-sdk-go-v2/aws"
	acmtypes "github.com/aws/aws-sdk-go-v2/service/acm/types"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// The tags of an imported certificate, besides TagCluster. They are stored: never rename one.
const (
	// tagSecret is for people. It may be cut short.
	tagSecret        = OwnTagPrefix + "secret"
	tagSecretDigest  = OwnTagPrefix + "secret-digest"
	tagContentDigest = OwnTagPrefix + "content-digest"
)

// UploadTags mark a certificate as the cluster's upload of a Secret.
func (c *Cluster) UploadTags(secret types.NamespacedName, mark model.UploadMark) Tags {
	const longestValue = 256
	name := secret.String()
	return Tags{TagCluster: c.ClusterID, tagSecret: name[:min(len(name), longestValue)], tagSecretDigest: mark.Secret, tagContentDigest: mark.Content}
}

// UploadIn returns what a certificate's tags tell, and whether they are the cluster's UploadTags.
func (c *Cluster) UploadIn(t Tags) (_ model.Upload, ours bool) {
	upload := model.Upload{Name: t[tagSecret], UploadMark: model.UploadMark{Secret: t[tagSecretDigest], Content: t[tagContentDigest]}}
	return upload, t[TagCluster] == c.ClusterID && upload.Secret != "" && upload.Content != ""
}

func ACMTags(list []acmtypes.Tag) Tags {
	t := Tags{}
	for _, tag := range list {
		t[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return t
}

func (t Tags) ForACM() []acmtypes.Tag {
	var list []acmtypes.Tag
	for _, key := range t.Keys() {
		list = append(list, acmtypes.Tag{Key: &key, Value: new(t[key])})
	}
	return list
}
