package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/sandbox/localaws"
)

func TestAWSProfileAssumesItsRoleAtTheConfiguredEndpoint(t *testing.T) {
	w := awsWorld(t)
	profiles := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(profiles, []byte("[default]\nrole_arn = "+awsRole+"\nsource_profile = keys\n"+
		"[profile keys]\naws_access_key_id = sandbox\naws_secret_access_key = sandbox-secret\n"), 0o600))
	w.setenv(append([]string{"AWS_CONFIG_FILE=" + profiles}, awsNoKeys...)...)
	w.start()
	assert.Len(t, w.awsAPI().RoleSessions(), 1)
}

func TestAWSCredentialProcessKeepsItsSecrets(t *testing.T) {
	const secret = "the-secret-key"
	credentials := `echo '{"Version": 1, "AccessKeyId": "sandbox", "SecretAccessKey": "` + secret + `", "Expiration": "2001-01-01T00:00:00Z"}'`
	w := awsWorld(t)
	w.create("web")
	// The credentials are born expired, so each call asks for them again.
	for goodRuns := range 2 {
		dir := t.TempDir()
		script := fmt.Sprintf("cd %s; echo >>runs; [ $(wc -l <runs) -gt %d ] && echo Logging in; %s", dir, goodRuns, credentials)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "login"), []byte(script), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "config"), []byte("[default]\ncredential_process = sh "+dir+"/login\n"), 0o600))
		w.setenv(append([]string{"AWS_CONFIG_FILE=" + dir + "/config", "PATH=" + os.Getenv("PATH")}, awsNoKeys...)...)

		for _, command := range []string{"plan", "doctor"} {
			run := w.fairlead(command)
			assert.NotZero(t, run.code)
			assert.Contains(t, run.stdout+run.stderr, "credential_process", "%s after %d", command, goodRuns)
			assert.NotContains(t, run.stdout+run.stderr, secret, "%s after %d", command, goodRuns)
		}
	}
}

func TestAWSCloudConfig(t *testing.T) {
	w := awsWorld(t)
	const source = "arn:aws:eks:us-east-1:111122223333:cluster/blue"
	// Whatever misses its override arrives here.
	fallback := sandbox.StartAWS()
	t.Cleanup(fallback.Close)
	w.setenv("AWS_ENDPOINT_URL=" + fallback.API.URL())
	config := []string{"RoleARN = " + awsRole, "SourceARN = " + source, "DisableSecurityGroupIngress = true", "ClusterServiceLoadBalancerHealthProbeMode = Shared"}
	for _, service := range []string{"EC2", "Elastic Load Balancing v2", "STS"} {
		config = append(config, `[ServiceOverride "`+service+`"]`, "Service = "+service, "Region = us-east-1", "URL = "+w.awsAPI().URL(), "SigningRegion = us-east-1")
	}
	w.start(w.awsConfigWith(config...))
	web := w.serve("web", awsSet("healthcheck-path", "/ready"))
	local := w.serve("local", withTrafficPolicy(v1.ServiceExternalTrafficPolicyLocal))

	assert.Empty(t, fallback.Tap().Calls())
	assert.Zero(t, w.awsAPI().MetadataCalls())

	sessions := w.awsAPI().RoleSessions()
	require.Len(t, sessions, 1)
	assert.Equal(t, []string{source, "111122223333"}, []string{sessions[0].SourceARN, sessions[0].SourceAccount})
	for _, signature := range w.awsAPI().Signatures()[1:] {
		assert.Equal(t, awsRole, signature.RoleARN, signature.Op)
	}

	assert.Equal(t, awsCheck{"HTTP", "10256", "/healthz", "200-399", 30, 6, 3, 3}, w.awsSettings(web).Ports[80].Check)
	assert.NotEqual(t, "10256", w.awsSettings(local).Ports[80].Check.Port)
	w.awaitWarning(web, "AnnotationIgnored", "healthcheck-path", "shared health probe")

	assert.Empty(t, w.nodeRules())
	assert.Contains(t, w.awsSettings(web).Admits, "tcp/80 from 0.0.0.0/0")
	w.remove(web, local)
	w.requireNothingLeft()
}

func TestAWSAsksInstanceMetadataForWhatIsMissing(t *testing.T) {
	w := awsWorld(t)
	w.awsAPI().SetMetadataInstance(w.machines["node-1"].ID)
	w.setenv(awsNoKeys...)
	w.start(awsConfigFlag(t, "ClusterServiceLoadBalancerHealthProbeMode = Shared"))
	web := w.serve("web")

	w.awsAwaitHealth(web, "healthy")
	assert.Equal(t, "blue", w.awsTagsOf(w.idOf(web))["fairlead.dev/cluster"])
	assert.Equal(t, localaws.Region, w.node("node-1").Labels[v1.LabelTopologyRegion])
	assert.Equal(t, localaws.InstanceProfileAccessKey, w.awsAPI().Signatures()[0].AccessKey)
}
