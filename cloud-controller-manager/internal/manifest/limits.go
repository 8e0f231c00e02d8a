package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/textfile"
)

var (
	errTooDeep  = fmt.Errorf("it is nested deeper than the limit of %d levels", maxNesting)
	errTooLarge = fmt.Errorf("its aliases expand to more than the limit of %d MiB", maxFileMiB)
)

// checkLimits walks the documents as their aliases would expand. An alias that
// contains itself is simply too deep.
func checkLimits(documents []*yaml.Node) error {
	budget := maxFileMiB * textfile.MiB
	var walk func(nodes []*yaml.Node, depth int) error
	walk = func(nodes []*yaml.Node, depth int) error {
		for _, node := range nodes {
			node = resolved(node)
			if budget -= 1 + len(node.Value); budget < 0 {
				return errTooLarge
			}
			if depth > maxNesting {
				return errTooDeep
			}
			if err := walk(node.Content, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(documents, 1)
}
