// Package installation lets the commands find the installed controller and its settings.
//
// It believes only what takes the controller's own rights to write: Leases and workloads in
// kube-system, and the workloads of a ServiceAccount that a RoleBinding in kube-system names.
package installation

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
)

const (
	// Client ends the user agent of the announcements.
	Client = "announcement"

	recordKind = "controller"
	// The leader renews its record this often, and counts as stopped once it has failed to for validFor.
	renewEvery = 3 * time.Second
	validFor   = 15 * time.Second
)

// Record is what a leader says of itself. It is stored as JSON: add fields, but never rename or reinterpret one.
type Record struct {
	// Name is that of the leader election's Lease, after its namespace unless that is kube-system. No two installations share it.
	Name    string `json:"name"`
	Version string `json:"version"`
	// ClusterID is the one in use, whether configured or not.
	ClusterID string `json:"clusterID"`
	// ServiceAccount is NAMESPACE/NAME, or empty if the controller runs as another kind of user.
	ServiceAccount string         `json:"serviceAccount,omitempty"`
	Settings       model.Settings `json:"settings"`
}

func leaseName(installation string) string {
	sum := sha256.Sum256([]byte(installation))
	return fmt.Sprintf("fairlead-%s-%x", recordKind, sum[:10])
}

// Announce stores the record and renews it until ctx ends. The election's own Lease would not
// do: some installations elect no leader, and others share that Lease's name with their predecessor.
func Announce(ctx context.Context, config *rest.Config, record Record) {
	// The provider has made a client from this configuration already, so this cannot fail.
	client := kubernetes.NewForConfigOrDie(rest.AddUserAgent(rest.CopyConfig(config), Client))
	record.ServiceAccount = ownAccount(ctx, client)
	encoded, _ := json.Marshal(record) // Strings always marshal.
	host, _ := os.Hostname()           // It is only for people to read.
	a := announcer{leases: client.CoordinationV1().Leases(metav1.NamespaceSystem), name: leaseName(record.Name), host: host, record: string(encoded)}

	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := a.renew(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			klog.InfoS("Cannot record this controller in the cluster. Traffic is not affected, but the commands may need its flags, and doctor may take it for stopped", "err", err)
		}
		failing = err != nil
	}, renewEvery)
}

func ownAccount(ctx context.Context, client kubernetes.Interface) string {
	ctx, cancel := context.WithTimeout(ctx, validFor)
	defer cancel()
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	namespace, name, err := serviceaccount.SplitUsername(review.Status.UserInfo.Username)
	if err != nil {
		return ""
	}
	return namespace + "/" + name
}

type announcer struct {
	leases             coordinationclient.LeaseInterface
	name, host, record string
	// last is nil unless the last renewal succeeded.
	last *coordinationv1.Lease
}

func (a *announcer) renew(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, validFor)
	defer cancel()
	lease := a.last
	if a.last = nil; lease == nil {
		if lease, err = a.leases.Get(ctx, a.name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: a.name}}
		} else if err != nil {
			return err
		}
	}
	metav1.SetMetaDataLabel(&lease.ObjectMeta, store.KindLabel, recordKind)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, store.RecordAnnotation, a.record)
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &a.host, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(validFor.Seconds()))}
	if lease.ResourceVersion == "" {
		lease, err = a.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = a.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err == nil {
		a.last = lease
	}
	return err
}
