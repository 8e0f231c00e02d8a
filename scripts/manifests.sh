#!/usr/bin/env bash
# Renders the plain manifests from the chart, and gives the chart its copy of the CRDs and the alerts.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly chart=charts/fairlead helm=.tools/bin/helm

# render CLOUD MODE FILE ADVICE [HELM_FLAG...]
render() {
  local objects
  objects=$("$helm" template fairlead "$chart" --namespace kube-system --set "cloud=$1,mode=$2" \
    --set image.repository=localhost/fairlead,image.tag=dev --set aws.cloudConfigMap=fairlead-cloud-config \
    --set 'envFrom[0].configMapRef.name=fairlead-env,envFrom[0].configMapRef.optional=true' "${@:5}")
  mkdir -p "manifests/$1"
  {
    echo "# Written by \"make generate\" from $chart. Do not edit."
    echo "# $4"
    # Versions of Helm differ in their blank lines.
    grep -v -e '^# Source: ' -e '^$' <<<"$objects"
  } >"manifests/$1/$3.yaml"
}

rm -rf "$chart/crds"
cp -R manifests/crds "$chart/crds"
mkdir -p "$chart/files"
cp manifests/monitoring/alerts.yaml "$chart/files/alerts.yaml"
for mode in control-plane managed; do
  install="Apply a copy that names your image. It needs"
  render digitalocean "$mode" "$mode" "$install the Secret kube-system/digitalocean: see docs/install.md."
  render aws "$mode" "$mode" "$install the ConfigMap kube-system/fairlead-cloud-config: see docs/install.md."

  # A policy must leave alone the Services that the mode leaves to another controller.
  suffix=$([[ $mode == control-plane ]] || echo "-$mode")
  for cloud in digitalocean aws; do
    render "$cloud" "$mode" "admission$suffix" "It goes with $mode.yaml, and needs Kubernetes 1.30: see docs/admission.md." \
      --set admission.checkAnnotations=true --show-only templates/admission.yaml --kube-version 1.30.0
  done
  render aws "$mode" "readiness-gates$suffix" "It goes with $mode.yaml, and needs Kubernetes 1.36. For 1.34 and 1.35, see docs/admission.md." \
    --set admission.injectReadinessGates=true --show-only templates/readiness-gates.yaml \
    --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy
done
