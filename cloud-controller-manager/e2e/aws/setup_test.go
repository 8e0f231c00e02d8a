package aws

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/e2e/harness"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

func TestAWSProfileAssumesItsRoleAtTheConfiguredEndpoint(t *testing.T) {
	w := harness.AWSWorld(t)
	profiles := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(profiles, []byte("[default]\nrole_arn = "+harness.AWSRole+"\nsource_profile = keys\n"+
		"[profile keys]\naws_access_key_id = sandbox\naws_secret_access_key = sandbox-secret\n"), 0o600))
	w.Setenv(append([]string{"AWS_CONFIG_FILE=" + profiles}, harness.AWSNoKeys...)...)
	w.Start()
	assert.Len(t, w.AWSAPI().RoleSessions(), 1)
}

func TestAWSCredentialProcessKeepsItsSecrets(t *testing.T) {
	const secret = "the-secret-key"
	credentials := `echo '{"Version": 1, "AccessKeyId": "sandbox", "SecretAccessKey": "` + secret + `", "Expiration": "2001-01-01T00:00:00Z"}'`
	w := harness.AWSWorld(t)
	w.Create("web")
	// The credentials are born expired, so each call asks for them again.
	for goodRuns := range 2 {
		dir := t.TempDir()
		script := fmt.Sprintf("cd %s; echo >>runs; [ $(wc -l <runs) -gt %d ] && echo Logging in; %s", dir, goodRuns, credentials)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "login"), []byte(script), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "config"), []byte("[default]\ncredential_process = sh "+dir+"/login\n"), 0o600))
		w.Setenv(append([]string{"AWS_CONFIG_FILE=" + dir + "/config", "PATH=" + os.Getenv("PATH")}, harness.AWSNoKeys...)...)

		for _, command := range []string{"plan", "doctor"} {
			run := w.Fairlead(command)
			assert.NotZero(t, run.Code)
			assert.Contains(t, run.Stdout+run.Stderr, "credential_process", "%s after %d", command, goodRuns)
			assert.NotContains(t, run.Stdout+run.Stderr, secret, "%s after %d", command, goodRuns)
		}
	}
}

func TestAWSCloudConfig(t *testing.T) {
	w := harness.AWSWorld(t)
	const source = "arn:aws:eks:us-east-1:111122223333:cluster/blue"
	// Whatever misses its override arrives here.
	fallback := sandbox.StartAWS()
	t.Cleanup(fallback.Close)
	w.Setenv("AWS_ENDPOINT_URL=" + fallback.API.URL())
	config := []string{"RoleARN = " + harness.AWSRole, "SourceARN = " + source, "DisableSecurityGroupIngress = true", "ClusterServiceLoadBalancerHealthProbeMode = Shared"}
	for _, service := range []string{"EC2", "Elastic Load Balancing v2", "ACM", "STS"} {
		config = append(config, `[ServiceOverride "`+service+`"]`, "Service = "+service, "Region = us-east-1", "URL = "+w.AWSAPI().URL(), "SigningRegion = us-east-1")
	}
	w.Start(awsConfigWith(w, config...))
	web := w.Serve("web", harness.AWSSet("healthcheck-path", "/ready"))
	local := w.Serve("local", harness.WithTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))

	assert.Empty(t, fallback.Tap().Calls())
	assert.Zero(t, w.AWSAPI().MetadataCalls())

	sessions := w.AWSAPI().RoleSessions()
	require.Len(t, sessions, 1)
	assert.Equal(t, []string{source, "111122223333"}, []string{sessions[0].SourceARN, sessions[0].SourceAccount})
	for _, signature := range w.AWSAPI().Signatures()[1:] {
		assert.Equal(t, harness.AWSRole, signature.RoleARN, signature.Op)
	}

	assert.Equal(t, harness.AWSCheck{Protocol: "HTTP", Port: "10256", Path: "/healthz", Codes: "200-399", Interval: 30, Timeout: 6, Healthy: 3, Unhealthy: 3}, readSettings(w, web).Ports[80].Check)
	assert.NotEqual(t, "10256", readSettings(w, local).Ports[80].Check.Port)
	w.AwaitWarning(web, "AnnotationIgnored", "healthcheck-path", "shared health probe")

	assert.Empty(t, w.NodeRules())
	assert.Contains(t, readSettings(w, web).Admits, "tcp/80 from 0.0.0.0/0")
	w.Remove(web, local)
	w.RequireNothingLeft()
}

func TestAWSAsksInstanceMetadataForWhatIsMissing(t *testing.T) {
	w := harness.AWSWorld(t)
	w.AWSAPI().SetMetadataInstance(w.Machines["node-1"].ID)
	w.Setenv(harness.AWSNoKeys...)
	w.Start(harness.AWSConfigFlag(t, "ClusterServiceLoadBalancerHealthProbeMode = Shared"))
	web := w.Serve("web")

	w.AWSAwaitHealth(web, "healthy")
	assert.Equal(t, "blue", awsTagsOf(w, w.IDOf(web))["fairlead.dev/cluster"])
	assert.Equal(t, localaws.Region, w.Node("node-1").Labels[v1.LabelTopologyRegion])
	assert.Equal(t, localaws.InstanceProfileAccessKey, w.AWSAPI().Signatures()[0].AccessKey)
}
