story="An access review deletes the binding that a controller lives on, and then one that nothing uses. The controller is refused from then on."

stage() {
  account backups snapshotter
  account backups retired
  cp "${LAB_TOOLS:-/var/tmp/lab-tools}/bin/kubectl" "$work/snapshotter"
  "$lab" image lab.test/snapshotter:1 "$(command -v busybox),$work/snapshotter"
  workload Deployment backups snapshotter 1 lab.test/snapshotter:1 snapshotter 'while sleep 8; do snapshotter get pvc -A; done >/dev/null 2>&1'
  settle backups deployment/snapshotter
}

act() {
  sleep 25
  expect '{symptom: "forbidden", needs: "audit", cause: ["ClusterRoleBinding backups-snapshotter"], actor: "ops-oncall", confidence: "linked",
    innocent: ["ClusterRoleBinding backups-retired"], mentions: ["snapshotter"]}'
  oncall delete clusterrolebinding backups-snapshotter backups-retired
  sleep 85
}
