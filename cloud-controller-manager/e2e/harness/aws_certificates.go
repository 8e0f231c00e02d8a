package harness

import (
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/acm"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/authority"
)

// AWSImport puts a certificate in ACM as a person would, and returns its ARN. Listeners that have it really end TLS.
func (w *World) AWSImport(issued authority.Issued) string {
	w.T.Helper()
	return *AWSCall(w, w.AWSAPI().ACM().ImportCertificate, acm.ImportCertificateInput{
		Certificate: authority.Encode(issued.Leaf), CertificateChain: authority.Encode(issued.Intermediate), PrivateKey: issued.PrivateKey(),
	}).CertificateArn
}

// AWSAwaitUploads waits until ACM has one upload for each NAMESPACE/NAME of a Secret, and no other.
func (w *World) AWSAwaitUploads(secrets ...string) {
	w.T.Helper()
	w.Await("ACM has the uploads", func() error {
		var got []string
		for tags := range maps.Values(w.AWSAPI().ImportedCertificates()) {
			if tags["fairlead.dev/cluster"] == w.ID {
				got = append(got, tags["fairlead.dev/secret"])
			}
		}
		return Same(slices.Sorted(slices.Values(secrets)), slices.Sorted(slices.Values(got)))
	})
}
