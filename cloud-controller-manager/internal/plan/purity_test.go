package plan

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The packages that decide get all that they need as data. They name the vendors' types, but no way to call anything.
func TestDecisionsImportNoClient(t *testing.T) {
	client := regexp.MustCompile(`"(context|net/http|os|k8s.io/client-go/.*|.*/aws-sdk-go-v2/service/\w+|.*/internal/(store|machines|endpoints|reconcile|cloud/aws/api))"|godo\.\w*(Client|Service)\b|targets\.(Client|Executor)|firewall\.Writer|time\.(Now|Since|Until)\(`)
	for _, dir := range []string{"model", "ownership", "serving", "cloud/aws/resource", "cloud/aws/spec", "cloud/aws/nlb", "cloud/digitalocean/loadbalancer"} {
		files, err := filepath.Glob(filepath.Join("..", dir, "*.go"))
		require.NoError(t, err)
		require.NotEmpty(t, files, dir)
		for _, file := range files {
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			if !strings.HasSuffix(file, "_test.go") {
				assert.Empty(t, client.FindAllString(string(source), -1), file)
			}
		}
	}
}
