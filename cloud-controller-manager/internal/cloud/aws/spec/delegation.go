package spec

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
)

// HasAction reports whether the Service shares a port's connections with other Services or target groups.
func HasAction(service *v1.Service, port int32) bool {
	r := annotations.NewReader(service.Annotations)
	for listener, key := range keyActions.Members(r) {
		if strings.HasSuffix(listener, fmt.Sprint("-", port)) && len(key.Get(r).Backends) > 0 {
			return true
		}
	}
	return false
}
