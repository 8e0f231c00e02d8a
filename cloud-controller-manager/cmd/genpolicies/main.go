// Genpolicies writes the rules of the chart's admission policies from the registries.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/admission"
)

//go:generate go run . ../../../charts/fairlead/policies

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: genpolicies DIRECTORY")
	}
	for name, cloud := range admission.Clouds {
		for policy, rules := range map[string]string{"values": cloud.Refusals(), "hints": cloud.Warnings()} {
			if err := os.WriteFile(filepath.Join(os.Args[1], name+"-"+policy+".yaml"), []byte(rules), 0o644); err != nil {
				log.Fatal(err)
			}
		}
	}
}
