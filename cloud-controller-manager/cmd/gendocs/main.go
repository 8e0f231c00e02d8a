// Gendocs writes the annotation reference from the registries.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/annotations"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/aws/spec"
	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/cloud/digitalocean/loadbalancer"
	_ "github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/reconcile" // It declares keys of every cloud.
)

//go:generate go run . ../../../docs/annotations.md

const introduction = `<!-- Written by "make generate" from the annotation registries. Do not edit. -->

# Annotations

- Spaces around values and list items, trailing commas, and the letter case of enumerated values and booleans do not
  matter. A blank value counts as unset.
- All bad values are reported together, in an ` + "`InvalidConfiguration`" + ` Warning. A new Service then gets no load
  balancer; a live one keeps its settings, and its targets go on following the nodes.
- A misspelt key gets an ` + "`UnknownAnnotation`" + ` Warning with the nearest known key, and a key that has no effect
  gets ` + "`AnnotationIgnored`" + `.
- Editing a setting that is fixed at creation is refused, because it would lose the address, unless the Service
  allows a [replacement](sharing.md#replacing-a-load-balancer).
`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gendocs FILE")
	}
	page := introduction
	registries := []*annotations.Registry{annotations.EveryCloud, loadbalancer.Annotations, spec.Annotations}
	for _, registry := range registries {
		page += "\n" + registry.Markdown()
	}
	page += unchecked(registries)
	if err := os.WriteFile(os.Args[1], []byte(page), 0o644); err != nil {
		log.Fatal(err)
	}
}

// unchecked lists the keys whose bad values can pass the admission policy.
func unchecked(registries []*annotations.Registry) string {
	var partly, lenient string
	for _, registry := range registries {
		for _, d := range registry.Declarations() {
			if d.Family {
				d.Name += ".*"
			}
			if d.Unchecked != "" {
				partly += fmt.Sprintf("| `%s` | %s |\n", d.Name, d.Unchecked)
			}
			if d.Lenient {
				lenient += fmt.Sprintf("- `%s`\n", d.Name)
			}
		}
	}
	return "\n## What the admission policy lets through\n\n" +
		"The [admission policy](admission.md) refuses a value that does not have the form given above, with these exceptions.\n\n" +
		"| Key | Only the controller checks |\n|---|---|\n" + partly +
		"\nFor these keys a bad value gets only a warning, because existing manifests rely on its being ignored:\n\n" + lenient
}
