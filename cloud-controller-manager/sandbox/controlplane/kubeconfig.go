package controlplane

import (
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// KubeconfigWithToken returns the path of a kubeconfig for the bearer of a token.
func (c *ControlPlane) KubeconfigWithToken(token string) (string, error) {
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = token
	return c.writeKubeconfig(config)
}

func (c *ControlPlane) configFor(user string, groups ...string) (*rest.Config, error) {
	c.usersMu.Lock()
	defer c.usersMu.Unlock()
	account, err := c.servers.AddUser(envtest.User{Name: user, Groups: groups}, &rest.Config{QPS: 2000, Burst: 4000})
	if err != nil {
		return nil, fmt.Errorf("adding user %q: %w", user, err)
	}
	return account.Config(), nil
}

func (c *ControlPlane) writeKubeconfig(config *rest.Config) (string, error) {
	const name = "fairlead-sandbox"
	file, err := os.CreateTemp(c.stateDir, "*.kubeconfig")
	if err != nil {
		return "", err
	}
	file.Close()
	return file.Name(), clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			name: {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken},
		},
	}, file.Name())
}
