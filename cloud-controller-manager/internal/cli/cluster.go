package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/calls"
)

const (
	clientQPS   = 200
	clientBurst = 400
)

// cluster is a way to an API server, not yet tried.
type cluster struct {
	config *rest.Config
	client kubernetes.Interface
}

func (f *commonFlags) kubeconfigLoader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.kubeContext})
}

// cluster finds the cluster as kubectl does.
func (f *commonFlags) cluster(allowed calls.Access) (cluster, error) {
	config, err := f.kubeconfigLoader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return cluster{}, errors.New("no cluster: set KUBECONFIG or --kubeconfig")
	}
	if err != nil {
		return cluster{}, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.QPS, config.Burst, config.WarningHandler = clientQPS, clientBurst, rest.NoWarnings{}
	if allowed == calls.ReadOnly {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnlyTransport{next} })
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return cluster{}, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return cluster{config, client}, nil
}

// readOnlyTransport keeps a mistake in a command from reaching the cluster.
type readOnlyTransport struct{ next http.RoundTripper }

func (t readOnlyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// Access reviews are questions, although they are posted.
	if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/apis/authorization.k8s.io/") {
		return nil, errors.New("this command only reads")
	}
	return t.next.RoundTrip(request)
}
