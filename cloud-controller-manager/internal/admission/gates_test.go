package admission

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// The API server of the end-to-end tests serves these kinds only as v1beta1.
func TestTheReadinessGatePolicyDecodesStrictlyAsV1(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, admissionv1.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()

	for _, name := range []string{"readiness-gates.yaml", "readiness-gates-managed.yaml"} {
		manifest, err := os.ReadFile("../../../manifests/aws/" + name)
		require.NoError(t, err)
		documents := strings.Split(string(manifest), "\n---\n")[1:]
		require.Len(t, documents, 2, name)

		var policy admissionv1.MutatingAdmissionPolicy
		var binding admissionv1.MutatingAdmissionPolicyBinding
		for i, into := range []runtime.Object{&policy, &binding} {
			decoded, _, err := decoder.Decode([]byte(documents[i]), nil, into)
			require.NoError(t, err, name)
			require.Same(t, into, decoded, "%s has another kind", name)
			_, _, err = decoder.Decode([]byte(documents[i]+"\n  unknown: field"), nil, nil)
			require.True(t, runtime.IsStrictDecodingError(err), "the decoder is not strict: %v", err)
		}

		// Decoding takes any string for these.
		assert.Equal(t, new(admissionv1.Ignore), policy.Spec.FailurePolicy)
		assert.Equal(t, admissionv1.IfNeededReinvocationPolicy, policy.Spec.ReinvocationPolicy)
		assert.Equal(t, admissionv1.PatchTypeJSONPatch, policy.Spec.Mutations[0].PatchType)
		assert.Equal(t, new(admissionv1.AllowAction), binding.Spec.ParamRef.ParameterNotFoundAction)
		assert.Equal(t, policy.Name, binding.Spec.PolicyName)
	}
}
