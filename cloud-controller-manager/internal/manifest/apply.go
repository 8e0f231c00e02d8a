package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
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
func (s Service) Apply(live *v1.Service, ports NodePorts) (Applied, error) {
	configuration, err := merge(live, s.configuration())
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
	if live == nil {
		return configuration, nil
	}
	current, _ := json.Marshal(live) // API objects always marshal.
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

func applies(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == "helm"
}

// lastApplied is kubectl's record, or else the fields of a server-side apply or of Helm.
func lastApplied(live *v1.Service) ([]byte, error) {
	if record := live.Annotations[v1.LastAppliedConfigAnnotation]; record != "" {
		return []byte(record), nil
	}
	for _, entry := range live.ManagedFields {
		if !applies(entry) || entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:ports"`)) {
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

// setDefaults sets those of the API server's defaults that bear on a load balancer.
func setDefaults(service *v1.Service) {
	spec := &service.Spec
	spec.Type = cmp.Or(spec.Type, v1.ServiceTypeClusterIP)
	if hasNodePorts(service) {
		spec.ExternalTrafficPolicy = cmp.Or(spec.ExternalTrafficPolicy, v1.ServiceExternalTrafficPolicyCluster)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, v1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
}

func isLoadBalancer(service *v1.Service) bool { return service.Spec.Type == v1.ServiceTypeLoadBalancer }

func hasNodePorts(service *v1.Service) bool {
	return isLoadBalancer(service) || service.Spec.Type == v1.ServiceTypeNodePort
}

func allocatesNodePorts(service *v1.Service) bool {
	allocate := service.Spec.AllocateLoadBalancerNodePorts
	return service.Spec.Type == v1.ServiceTypeNodePort || isLoadBalancer(service) && (allocate == nil || *allocate)
}

func needsHealthPort(service *v1.Service) bool {
	return isLoadBalancer(service) && service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
}

// carryOver keeps what the API server keeps through an update, and drops what
// the new type has no use for. A node port follows its port's name.
func carryOver(live, service *v1.Service) {
	spec := &service.Spec
	for i := range spec.Ports {
		port := &spec.Ports[i]
		old := slices.IndexFunc(live.Spec.Ports, func(old v1.ServicePort) bool { return old.Name == port.Name })
		switch {
		case !hasNodePorts(service):
			port.NodePort = 0
		case port.NodePort != 0, old < 0, !allocatesNodePorts(service):
		case !slices.ContainsFunc(spec.Ports, func(other v1.ServicePort) bool {
			return other.NodePort == live.Spec.Ports[old].NodePort && other.Port != port.Port
		}):
			port.NodePort = live.Spec.Ports[old].NodePort
		}
	}
	if spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, live.Spec.HealthCheckNodePort); !needsHealthPort(service) {
		spec.HealthCheckNodePort = 0
	}
	if !isLoadBalancer(service) {
		spec.LoadBalancerClass, service.Status.LoadBalancer = nil, v1.LoadBalancerStatus{}
	}
}

// StandIns are made-up values in the place of those that the API server will choose.
type StandIns struct {
	UID bool
	// NodePorts says what each made-up node port is for.
	NodePorts map[int32]string
}

// Stand-ins lie inside the default range, short of the ends that rules for all of it name.
const firstStandIn, lastStandIn = 30001, 32766

// NodePorts holds the node ports that are taken, and hands out others.
type NodePorts map[int32]bool

// NodePortsOf returns the node ports of the Services.
func NodePortsOf(services []*v1.Service) NodePorts {
	taken := NodePorts{}
	for _, service := range services {
		taken[service.Spec.HealthCheckNodePort] = true
		for _, port := range service.Spec.Ports {
			taken[port.NodePort] = true
		}
	}
	return taken
}

// take avoids numbers that the Service mentions, so that a stand-in is known wherever it turns up.
func (n NodePorts) take(service *v1.Service) int32 {
	text, _ := json.Marshal(service) // API objects always marshal.
	port := int32(lastStandIn)
	for port > firstStandIn && (n[port] || bytes.Contains(text, fmt.Append(nil, port))) {
		port--
	}
	n[port] = true
	return port
}

// allocate fills in what the API server would. Protocols that share a port share its node port.
func allocate(service *v1.Service, ports NodePorts) StandIns {
	standIns := StandIns{UID: service.UID == "", NodePorts: map[int32]string{}}
	if standIns.UID {
		service.UID, service.CreationTimestamp = uuid.NewUUID(), metav1.Now()
	}
	spec := &service.Spec
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort != 0 || !allocatesNodePorts(service) {
			continue
		}
		twin := slices.IndexFunc(spec.Ports, func(other v1.ServicePort) bool { return other.Port == port.Port && other.NodePort != 0 })
		if twin >= 0 && standIns.UID {
			port.NodePort = spec.Ports[twin].NodePort
			continue
		}
		port.NodePort = ports.take(service)
		standIns.NodePorts[port.NodePort] = fmt.Sprint("node port of ", port.Port)
	}
	if needsHealthPort(service) && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = ports.take(service)
		standIns.NodePorts[spec.HealthCheckNodePort] = "health check node port"
	}
	return standIns
}

// validate refuses what the API server would, among the fields that a plan depends on.
func validate(service, live *v1.Service) error {
	spec := field.NewPath("spec")
	errs := apivalidation.ValidateObjectMeta(&service.ObjectMeta, true, apivalidation.NameIsDNSLabel, field.NewPath("metadata"))
	errs = append(errs, oneOf(spec.Child("type"), service.Spec.Type,
		v1.ServiceTypeClusterIP, v1.ServiceTypeNodePort, v1.ServiceTypeLoadBalancer, v1.ServiceTypeExternalName)...)
	if hasNodePorts(service) {
		errs = append(errs, oneOf(spec.Child("externalTrafficPolicy"), service.Spec.ExternalTrafficPolicy,
			v1.ServiceExternalTrafficPolicyCluster, v1.ServiceExternalTrafficPolicyLocal)...)
		errs = append(errs, validatePorts(spec.Child("ports"), service.Spec.Ports)...)
	}
	if live != nil && isLoadBalancer(live) && isLoadBalancer(service) {
		errs = append(errs, apivalidation.ValidateImmutableField(service.Spec.LoadBalancerClass, live.Spec.LoadBalancerClass, spec.Child("loadBalancerClass"))...)
	}
	if len(errs) > 0 {
		return fmt.Errorf("the API server would refuse it: %w", errs.ToAggregate())
	}
	return nil
}

func validatePorts(path *field.Path, ports []v1.ServicePort) field.ErrorList {
	if len(ports) == 0 {
		return field.ErrorList{field.Required(path, "")}
	}
	var errs field.ErrorList
	names, numbers := map[string]bool{}, map[string]bool{}
	for i, port := range ports {
		at, number := path.Index(i), fmt.Sprint(port.Port, "/", port.Protocol)
		for _, why := range validation.IsValidPortNum(int(port.Port)) {
			errs = append(errs, field.Invalid(at.Child("port"), port.Port, why))
		}
		errs = append(errs, oneOf(at.Child("protocol"), port.Protocol, v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP)...)
		switch {
		case port.Name == "" && len(ports) > 1:
			errs = append(errs, field.Required(at.Child("name"), "each of several ports needs one"))
		case names[port.Name]:
			errs = append(errs, field.Duplicate(at.Child("name"), port.Name))
		case numbers[number]:
			errs = append(errs, field.Duplicate(at, number))
		}
		names[port.Name], numbers[number] = true, true
	}
	return errs
}

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}
