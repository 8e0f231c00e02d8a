package installation

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/store"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/wiring"
)

func deployment(namespace, account string, container v1.Container, volumes ...v1.Volume) *appsv1.Deployment {
	container.Image = "registry.example:5000/team/fairlead:v1@sha256:00"
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}
	d.Spec.Template.Spec = v1.PodSpec{ServiceAccountName: account, Containers: []v1.Container{container}, Volumes: volumes}
	return d
}

func configMap(name string, data map[string]string) *v1.ConfigMap {
	return &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}, Data: data}
}

func lease(namespace string, age time.Duration, record Record) *coordinationv1.Lease {
	encoded, _ := json.Marshal(record)
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: leaseName(record.Name),
			Labels: map[string]string{store.KindLabel: recordKind}, Annotations: map[string]string{store.RecordAnnotation: string(encoded)},
		},
		Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: time.Now().Add(-age)}},
	}
}

func TestFindTakesOnlyPortableSettingsFromTrustedPlaces(t *testing.T) {
	const system = metav1.NamespaceSystem
	named := func(name string) v1.LocalObjectReference { return v1.LocalObjectReference{Name: name} }
	withID := func(id string) v1.Container {
		return v1.Container{Env: []v1.EnvVar{{Name: "DO_CLUSTER_ID", Value: id}}}
	}
	binding := func(namespace string) *rbacv1.RoleBinding {
		return &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "edge", Labels: map[string]string{nameLabel: program}},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "infra", Name: "edge"}},
		}
	}
	blue := model.Setting{Kind: model.Variable, Name: "DO_CLUSTER_ID", Value: "blue"}
	type objects = []runtime.Object

	for name, c := range map[string]struct {
		objects objects
		want    []string
	}{
		"a tenant's look-alikes": {objects: objects{deployment("infra", "edge", withID("red")), binding("infra"), lease("infra", 0, Record{Name: "a"})}},
		"the bound account, and not its neighbour": {
			objects{binding(system), deployment("infra", "edge", withID("blue")), deployment("infra", "other", withID("red"))},
			[]string{"cloud-controller-manager [--cloud-provider=digitalocean DO_CLUSTER_ID=blue] []"},
		},
		"a record with more than is portable": {
			objects{lease(system, 0, Record{Name: "a", Settings: model.Settings{
				blue, {Kind: model.Variable, Name: "DO_OVERRIDE_URL", Value: "x"}, {Kind: model.Variable, Name: "HTTPS_PROXY", Value: "x"},
				{Kind: model.Flag, Name: "cloud-config", Value: "x"}, {Kind: model.Flag, Name: "kubeconfig", Value: "x"}, {Kind: model.Flag, Name: "yes", Value: "true"},
				{Kind: model.ConfigKey, Name: "RoleARN", Value: "x"}, {Kind: "later", Name: "REGION", Value: "x"},
			}})},
			[]string{"a [DO_CLUSTER_ID=blue] []"},
		},
		"a record that was left behind gives way": {
			objects{lease(system, time.Hour, Record{Name: "old"}), deployment(system, "new", withID("blue"))},
			[]string{"cloud-controller-manager [--cloud-provider=digitalocean DO_CLUSTER_ID=blue] []"},
		},
		"variables through ConfigMaps": {
			objects{
				configMap("env", map[string]string{"DO_CLUSTER_ID": "red", "REGION": "nyc3", "DO_OVERRIDE_URL": "x", "CLASS": "edge"}), configMap("id", map[string]string{"id": "blue"}),
				deployment(system, "fairlead", v1.Container{
					Args:    []string{"--v", "2", "--controllers", "service-class-controller", "--leader-elect", "--load_balancer_class=$(CLASS)", ""},
					EnvFrom: []v1.EnvFromSource{{ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: named("env")}}, {ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: named("absent"), Optional: new(true)}}},
					Env: []v1.EnvVar{
						{Name: "DO_CLUSTER_ID", ValueFrom: &v1.EnvVarSource{ConfigMapKeyRef: &v1.ConfigMapKeySelector{LocalObjectReference: named("id"), Key: "id"}}},
						{Name: "REGION", ValueFrom: &v1.EnvVarSource{SecretKeyRef: &v1.SecretKeySelector{}}},
					},
				}),
			},
			[]string{"fairlead-service-class-controller [--cloud-provider=digitalocean --controllers=service-class-controller --load-balancer-class=edge DO_CLUSTER_ID=blue] " +
				"[its variable REGION, which is neither in its spec nor in a ConfigMap]"},
		},
		"a cloud config on a subPath": {
			objects{
				configMap("aws", map[string]string{"conf": "[Global]\nZone = eu-west-1a\nKubernetesClusterTag = blue\nDisableSecurityGroupIngress\nRoleARN = arn:aws:iam::1:role/r\n" +
					"[ServiceOverride \"1\"]\nService = ec2\nRegion = eu-west-1\nURL = http://127.0.0.1:1\n"}),
				deployment(system, "fairlead",
					v1.Container{Args: []string{"--cloud-provider=aws", "--cloud-config=/etc/aws.conf"}, VolumeMounts: []v1.VolumeMount{{Name: "v", MountPath: "/etc/aws.conf", SubPath: "conf"}}},
					v1.Volume{Name: "v", VolumeSource: v1.VolumeSource{ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: named("aws")}}}),
			},
			[]string{"cloud-controller-manager [--cloud-provider=aws KubernetesClusterID=blue Region=eu-west-1 DisableSecurityGroupIngress=true] []"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			all, err := Find(t.Context(), fake.NewClientset(c.objects...), false)
			require.NoError(t, err)
			var got []string
			for _, i := range Current(all) {
				var unread []string
				if i.Workload != nil {
					unread = i.Workload.Unread
				}
				got = append(got, fmt.Sprint(i.Name, " ", i.Settings, " ", unread))
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func FuzzAWorkloadYieldsOnlyPortableSettings(f *testing.F) {
	f.Add("--cloud-provider=aws", "--default-tags=$(A)$$", "[Global]\nRegion = us-east-1\nRoleARN = x\n")
	f.Add("--kubeconfig", "--controllers", "")
	f.Fuzz(func(t *testing.T, first, second, config string) {
		arguments, _ := wiring.ParseArguments([]string{expand(first, nil), expand(second, map[string]string{"A": "a=b"})})
		settings, _ := wiring.PortableIn(arguments, func(string) string { return first }, config)
		assert.Equal(t, settings, settings.Where(wiring.IsPortable))
	})
}
