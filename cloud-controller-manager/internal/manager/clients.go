package manager

import (
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/options"
	"k8s.io/controller-manager/pkg/clientbuilder"
)

// electionClient ends the user agent of the framework's election.
const electionClient = "leader-election"

// fenceClients puts all of the framework's clients behind the fence. It returns one that is not, to release the Leases with.
func fenceClients(completed *config.CompletedConfig, f *fence) coordinationclient.LeaseInterface {
	// The framework has made clients from this configuration already, so these cannot fail.
	unfenced := coordinationclient.NewForConfigOrDie(rest.AddUserAgent(rest.CopyConfig(completed.Kubeconfig), electionClient))
	completed.Kubeconfig.Wrap(f.wrap)
	completed.Client = kubernetes.NewForConfigOrDie(rest.AddUserAgent(rest.CopyConfig(completed.Kubeconfig), options.CloudControllerManagerUserAgent))
	// Under --use-service-account-credentials, the controllers have a configuration of their own.
	if builder, ok := completed.ClientBuilder.(*clientbuilder.DynamicControllerClientBuilder); ok {
		builder.ClientConfig.Wrap(f.wrap)
	}
	return unfenced.Leases(f.election.ResourceNamespace)
}
