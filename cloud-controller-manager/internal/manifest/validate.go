package manifest

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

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
