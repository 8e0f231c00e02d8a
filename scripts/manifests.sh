#!/usr/bin/env bash
# Renders the plain manifests from the chart, and gives the chart its copy of the CRDs and the alerts.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly chart=charts/fairlead helm=.tools/bin/helm

# render CLOUD MODE PREREQUISITE [HELM_FLAG...]
render() {
  local objects
  objects=$("$helm" template fairlead "$chart" --namespace kube-system --set "cloud=$1,mode=$2" \
    --set image.repository=localhost/fairlead,image.tag=dev \
    --set 'envFrom[0].configMapRef.name=fairlead-env,envFrom[0].configMapRef.optional=true' "${@:4}")
  mkdir -p "manifests/$1"
  {
    echo "# Written by \"make generate\" from $chart. Do not edit."
    echo "# Apply a copy that names your image. It needs $3: see docs/install.md."
    # Versions of Helm differ in their blank lines.
    grep -v -e '^# Source: ' -e '^$' <<<"$objects"
  } >"manifests/$1/$2.yaml"
}

rm -rf "$chart/crds"
cp -R manifests/crds "$chart/crds"
mkdir -p "$chart/files"
cp manifests/monitoring/alerts.yaml "$chart/files/alerts.yaml"
for mode in control-plane managed; do
  render digitalocean "$mode" "the Secret kube-system/digitalocean"
  render aws "$mode" "the ConfigMap kube-system/fairlead-cloud-config" --set aws.cloudConfigMap=fairlead-cloud-config
done
