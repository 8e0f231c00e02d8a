package controlplane_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/controlplane"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/process"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/tap"
)

const (
	patience = 2 * time.Minute
	tick     = 20 * time.Millisecond
)

func TestControlPlane(t *testing.T) {
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	dir := filepath.Join(t.TempDir(), "it's new")
	began := time.Now()
	plane, err := controlplane.Start(controlplane.Options{Dir: dir})
	require.NoError(t, err)
	t.Logf("started in %s", time.Since(began))
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })

	for name, test := range map[string]func(*testing.T, *controlplane.ControlPlane){
		"kubectl works":              testKubectl,
		"users are bound by RBAC":    testRBAC,
		"namespaces can be deleted":  testNamespaceDeletion,
		"resources can be purged":    testPurge,
		"the proxy records calls":    testProxyRecords,
		"the proxy injects faults":   testProxyFaults,
		"the proxy needs its token":  testProxyToken,
		"the proxy makes caches lag": testProxyLag,
	} {
		t.Run(name, func(t *testing.T) { test(t, plane) })
	}

	t.Run("Stop ends open watches and leaves only logs", func(t *testing.T) {
		client, _ := proxied(t, plane, &tap.Tap{})
		services, err := client.CoreV1().Services("").Watch(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Equal(t, watch.Added, (<-services.ResultChan()).Type)
		require.NoError(t, plane.Stop())
		awaitNoProcessNaming(t, dir)
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, file := range files {
			assert.Equal(t, ".log", filepath.Ext(file.Name()))
		}
	})
}

func testKubectl(t *testing.T, plane *controlplane.ControlPlane) {
	kubectl, err := process.Tool("kubectl")
	require.NoError(t, err)
	throughProxy, _, err := plane.Proxy(&tap.Tap{}, "tester", "system:masters")
	require.NoError(t, err)
	for _, kubeconfig := range []string{plane.Kubeconfig, throughProxy} {
		output, err := exec.Command(kubectl, "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir(), "get", "services").CombinedOutput()
		require.NoError(t, err, string(output))
		assert.Contains(t, string(output), "10.96.0.1")
	}
}

func testRBAC(t *testing.T, plane *controlplane.ControlPlane) {
	kubeconfig, _, err := plane.Proxy(&tap.Tap{}, "nobody")
	require.NoError(t, err)
	_, err = clientFor(t, kubeconfig).CoreV1().Services("").List(t.Context(), metav1.ListOptions{})
	require.ErrorContains(t, err, `User "nobody" cannot list`)
}

func testNamespaceDeletion(t *testing.T, plane *controlplane.ControlPlane) {
	require.NoError(t, plane.StartGarbageCollector())
	plane.StopGarbageCollector()
	require.NoError(t, plane.StartGarbageCollector())
	require.NoError(t, plane.StartGarbageCollector())
	namespaces := plane.Client.CoreV1().Namespaces()
	_, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "doomed"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, namespaces.Delete(t.Context(), "doomed", metav1.DeleteOptions{}))
	require.Eventually(t, func() bool {
		_, err := namespaces.Get(t.Context(), "doomed", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}, patience, tick)
}

func testPurge(t *testing.T, plane *controlplane.ControlPlane) {
	ctx, name := t.Context(), metav1.ObjectMeta{Name: "old"}
	events, slices := plane.Client.CoreV1().Events("default"), plane.Client.DiscoveryV1().EndpointSlices("default")
	_, err := events.Create(ctx, &corev1.Event{ObjectMeta: name}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = slices.Create(ctx, &discoveryv1.EndpointSlice{ObjectMeta: name, AddressType: discoveryv1.AddressTypeIPv4}, metav1.CreateOptions{})
	require.NoError(t, err)

	require.NoError(t, plane.Purge(ctx, "events"))
	_, err = events.Get(ctx, name.Name, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), "got %v", err)
	_, err = slices.Get(ctx, name.Name, metav1.GetOptions{})
	require.NoError(t, err)

	require.NoError(t, plane.Purge(ctx, "endpointslices"))
	_, err = slices.Get(ctx, name.Name, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), "got %v", err)
}

func testProxyRecords(t *testing.T, plane *controlplane.ControlPlane) {
	var calls tap.Tap
	client, _ := proxied(t, plane, &calls)
	require.NoError(t, createConfigMap(t, client, "recorded"))
	_, err := client.CoreV1().Services("default").Patch(t.Context(), "kubernetes", types.MergePatchType, []byte("{}"), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	_, err = client.CoreV1().Services("default").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	_, err = client.CoreV1().Namespaces().Get(t.Context(), "default", metav1.GetOptions{})
	require.NoError(t, err)

	recorded := calls.Calls()
	assert.Contains(t, recorded[0].Body, `"name":"recorded"`)
	recorded[0].Body = ""
	assert.Equal(t, tap.Calls{
		{Op: "POST configmaps", Resource: "default/recorded", Write: true, Status: http.StatusCreated},
		{Op: "PATCH services/status", Resource: "default/kubernetes", Write: true, Body: "{}", Status: http.StatusOK},
		{Op: "GET services", Status: http.StatusOK},
		{Op: "GET namespaces", Resource: "default", Status: http.StatusOK},
	}, recorded)
}

func testProxyFaults(t *testing.T, plane *controlplane.ControlPlane) {
	var calls tap.Tap
	client, _ := proxied(t, plane, &calls)
	calls.Inject(tap.Fault{Times: 1, Refuse: &tap.Refusal{Status: http.StatusConflict, Code: "Conflict", Message: "injected"}})
	calls.Inject(tap.Fault{Times: 1, LoseReply: true})

	refused := createConfigMap(t, client, "faulted")
	require.EqualError(t, refused, "injected")
	assert.True(t, apierrors.IsConflict(refused))
	require.Error(t, createConfigMap(t, client, "faulted"))
	assert.Equal(t, http.StatusCreated, calls.Calls()[1].Status)
	assert.True(t, apierrors.IsAlreadyExists(createConfigMap(t, client, "faulted")))
}

func testProxyToken(t *testing.T, plane *controlplane.ControlPlane) {
	kubeconfig, _, err := plane.Proxy(&tap.Tap{}, "tester", "system:masters")
	require.NoError(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	config.BearerToken = ""
	assert.True(t, apierrors.IsUnauthorized(createConfigMap(t, kubernetes.NewForConfigOrDie(config), "anonymous")))
}

func testProxyLag(t *testing.T, plane *controlplane.ControlPlane) {
	client, lag := proxied(t, plane, &tap.Tap{})
	factory := informers.NewSharedInformerFactory(client, 0)
	cache := factory.Core().V1().ConfigMaps().Lister().ConfigMaps("default")
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	cached := func(name string) func() bool {
		return func() bool { _, err := cache.Get(name); return err == nil }
	}

	const short = 300 * time.Millisecond
	lag(time.Hour)
	require.NoError(t, createConfigMap(t, client, "held"))
	assert.Never(t, cached("held"), short, tick)
	lag(0)
	require.Eventually(t, cached("held"), patience, tick)

	lag(short)
	began := time.Now()
	require.NoError(t, createConfigMap(t, client, "late"))
	require.Eventually(t, cached("late"), patience, tick)
	assert.GreaterOrEqual(t, time.Since(began), short)
}

func TestServersDieWithAKilledParent(t *testing.T) {
	const dirVariable = "FAIRLEAD_TEST_CONTROL_PLANE"
	if dir := os.Getenv(dirVariable); dir != "" {
		_, err := controlplane.Start(controlplane.Options{Dir: dir})
		require.NoError(t, err)
		fmt.Println("ready")
		<-t.Context().Done()
	}

	dir := t.TempDir()
	parent, err := process.Start(process.Spec{
		Path:    os.Args[0],
		Args:    []string{"-test.run=^" + t.Name() + "$", "-test.timeout=10m"},
		Env:     append(os.Environ(), dirVariable+"="+dir),
		LogFile: filepath.Join(dir, "parent.log"),
	})
	require.NoError(t, err)
	defer parent.Kill()
	require.Eventually(t, func() bool { return parent.Log() != "" }, patience, tick)
	require.Equal(t, "ready\n", parent.Log())
	servers := strings.Join(processesNaming(t, dir), "\n")
	require.Contains(t, servers, "--etcd-servers")
	addresses := regexp.MustCompile(`--(?:bind-address=|listen-\w+-urls=http://)\[?([\d.]+|::1)`).FindAllStringSubmatch(servers, -1)
	require.NotEmpty(t, addresses)
	for _, address := range addresses {
		assert.True(t, net.ParseIP(address[1]).IsLoopback(), address[0])
	}

	parent.Kill()
	awaitNoProcessNaming(t, dir)
}

func awaitNoProcessNaming(t *testing.T, dir string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Empty(c, processesNaming(c, dir)) }, patience, tick)
}

// processesNaming returns the command lines that mention dir.
func processesNaming(t require.TestingT, dir string) []string {
	output, err := exec.Command("ps", "-Aww", "-o", "args=").Output()
	require.NoError(t, err)
	var commands []string
	for command := range strings.Lines(string(output)) {
		if strings.Contains(command, dir) {
			commands = append(commands, command)
		}
	}
	return commands
}

func proxied(t *testing.T, plane *controlplane.ControlPlane, calls *tap.Tap) (kubernetes.Interface, func(time.Duration)) {
	t.Helper()
	kubeconfig, lag, err := plane.Proxy(calls, "tester", "system:masters")
	require.NoError(t, err)
	return clientFor(t, kubeconfig), lag
}

func clientFor(t *testing.T, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	return kubernetes.NewForConfigOrDie(config)
}

func createConfigMap(t *testing.T, client kubernetes.Interface, name string) error {
	_, err := client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}
