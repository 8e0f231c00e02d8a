package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWithoutServiceController(t *testing.T) {
	for args, want := range map[string]bool{
		"ccm --leader-elect=false":                                 false,
		"ccm --controllers=*":                                      false,
		"ccm --controllers=cloud-node,service":                     false,
		"ccm --controllers=route --controllers=service":            false,
		"ccm --controllers=*,-service":                             true,
		"ccm --controllers *,-service-lb-controller --v=2":         true,
		"sh -c exec ccm --controllers='cloud-node,route' --v=2":    true,
		"ccm --controllers=* --controllers=-service-lb-controller": true,
	} {
		assert.Equal(t, want, withoutServiceController(args), args)
	}
}

func TestQuota(t *testing.T) {
	for _, test := range []struct {
		used, waiting int
		want          Status
	}{{0, 0, OK}, {39, 0, OK}, {39, 1, Warning}, {49, 1, Warning}, {50, 0, Warning}, {50, 1, Failed}, {10, 41, Failed}} {
		assert.Equal(t, test.want, Quota("things", test.used, test.waiting, 50, "Raise it").Status, "%+v", test)
	}
}
