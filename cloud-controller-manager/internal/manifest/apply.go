package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	coreconfig "k8s.io/client-go/applyconfigurations/core/v1"
)

// Applied is a Service as the API server would store it.
type Applied struct {
	*v1.Service
	// StandIns are the values that only the API server can choose.
	StandIns StandIns
}

// Apply does what kubectl apply would, without asking a cluster: even a dry run
// there takes the right to write. live is nil if the Service does not exist.
func (s Service) Apply(live *v1.Service, ports *NodePorts) (Applied, error) {
	configuration, err := s.configuration()
	if err == nil && live != nil {
		configuration, err = merge(live, configuration)
	}
	service := &v1.Service{}
	if err == nil {
		err = json.Unmarshal(configuration, service)
	}
	if err != nil {
		return Applied{}, fmt.Errorf("merge the manifest with the live Service: %w", err)
	}

	setDefaults(service)
	if live != nil {
		carryOver(live, service)
	}
	if err := validate(service, live); err != nil {
		return Applied{}, err
	}
	return Applied{service, allocate(service, ports)}, nil
}

// merge removes what the last manifest had and this one lacks, and keeps what others have set.
func merge(live *v1.Service, configuration []byte) ([]byte, error) {
	current, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	previous, err := lastApplied(live)
	if err != nil {
		return nil, err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(live)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(previous, configuration, current, schema, true)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, schema)
}

// lastApplied is kubectl's record, or else the fields of a server-side apply or of Helm.
func lastApplied(live *v1.Service) ([]byte, error) {
	if record := live.Annotations[v1.LastAppliedConfigAnnotation]; record != "" {
		return []byte(record), nil
	}
	for _, entry := range live.ManagedFields {
		applies := entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == "helm"
		if !applies || entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:ports"`)) {
			continue
		}
		owned := live.DeepCopy()
		entry.Operation = metav1.ManagedFieldsOperationApply
		owned.ManagedFields = []metav1.ManagedFieldsEntry{entry}
		extracted, err := coreconfig.ExtractService(owned, entry.Manager)
		if err != nil {
			return nil, err
		}
		return json.Marshal(extracted)
	}
	return nil, nil
}
