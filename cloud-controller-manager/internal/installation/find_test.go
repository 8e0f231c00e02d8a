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
	earlier := Record{Name: "cloud-controller-manager", Settings: model.Settings{
		{Kind: model.Flag, Name: "load-balancer-class", Value: "removed"}, {Kind: model.Flag, Name: "cluster-name", Value: "prod"},
		blue, {Kind: model.Variable, Name: "REGION", Value: "nyc3"},
	}}
	edited := withID("green")
	edited.Args = []string{"--cluster-name=$(NAME)"}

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
		"a stale record only fills the workload's gaps": {
			objects{lease(system, time.Hour, earlier), deployment(system, "new", edited)},
			[]string{"cloud-controller-manager [--cloud-provider=digitalocean DO_CLUSTER_ID=green --cluster-name=prod REGION=nyc3] [its flag --cluster-name, which depends on $(NAME)]"},
		},
		"references to what cannot be read": {
			objects{deployment(system, "fairlead", v1.Container{
				Args: []string{"--bind-address=$(IP)", "--load_balancer_class", "$(CLASS)", "--cluster-name=$$(KEPT)", "$(MORE)", "--controllers=$(DO_CLUSTER_ID)"},
				Env:  []v1.EnvVar{{Name: "DO_CLUSTER_ID", Value: "k8s-$(ID)"}},
			})},
			[]string{"cloud-controller-manager [--cloud-provider=digitalocean --cluster-name=$(KEPT)] [its variable DO_CLUSTER_ID, which depends on $(ID) " +
				"its flag --load-balancer-class, which depends on $(CLASS) its argument with $(MORE) its flag --controllers, which depends on $(DO_CLUSTER_ID)]"},
		},
		"one Lease name in two namespaces": {
			objects{
				deployment(system, "a", v1.Container{Args: []string{"--leader-elect-resource-namespace=kube-system"}}),
				deployment(system, "b", v1.Container{Args: []string{"--leader-elect-resource-namespace=infra"}}),
			},
			[]string{"cloud-controller-manager [--cloud-provider=digitalocean] []", "infra/cloud-controller-manager [--cloud-provider=digitalocean] []"},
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

func TestARecordsClusterIDHoldsUntilTheWorkloadHasAnother(t *testing.T) {
	for _, c := range []struct {
		age          time.Duration
		stated, want string
	}{{0, "green", "blue"}, {time.Hour, "", "blue"}, {time.Hour, "blue", "blue"}, {time.Hour, "green", ""}} {
		all, err := Find(t.Context(), fake.NewClientset(
			lease(metav1.NamespaceSystem, c.age, Record{Name: "cloud-controller-manager", ClusterID: "blue"}),
			deployment(metav1.NamespaceSystem, "fairlead", v1.Container{Env: []v1.EnvVar{{Name: "DO_CLUSTER_ID", Value: c.stated}}}),
		), true)
		require.NoError(t, err)
		require.Len(t, all, 1)
		assert.Equal(t, c.want, all[0].ClusterID, c)
		assert.Equal(t, c.age > 0, all[0].FromWorkload, c)
	}
}

func FuzzAWorkloadYieldsOnlyPortableSettings(f *testing.F) {
	f.Add("--cloud-provider=aws", "--default-tags=$(A)$$", "[Global]\nRegion = us-east-1\nRoleARN = x\n")
	f.Add("--kubeconfig", "--controllers", "")
	f.Fuzz(func(t *testing.T, first, second, config string) {
		r := containerReader{container: v1.Container{Args: []string{first, second}}}
		arguments, _ := wiring.ParseArguments(r.arguments(map[string]string{"A": "a=b"}))
		settings, _ := wiring.PortableIn(arguments, func(string) string { return first }, config)
		assert.Equal(t, settings, settings.Where(wiring.IsPortable))
	})
}
