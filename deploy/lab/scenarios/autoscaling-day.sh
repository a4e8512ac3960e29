story="Nothing breaks. An autoscaler takes a workload up and down, a GitOps agent reverts one manual edit twice, nodes come and go, a leader election annotation changes hands, and the DNS cache is restarted."

stage() {
  admin create namespace batch
  workload Deployment batch crunch 2 lab.test/busybox:1 default 'sleep 9999'
  ci -n batch create configmap leader
  account batch scaler
  account batch elector-a
  account batch elector-b
  account gitops agent
  account kube-system cluster-autoscaler
  settle batch deployment/crunch
}

act() {
  local i
  for i in 1 2 3 4 5; do
    as batch/scaler -n batch scale deployment/crunch --replicas $((2 + i % 2 * 2))
    as "batch/elector-$([ $((i % 2)) = 0 ] && echo a || echo b)" -n batch annotate configmap leader --overwrite \
      "control-plane.alpha.kubernetes.io/leader={\"holderIdentity\":\"$((i % 2))\"}"
    sleep 8
    as batch/scaler -n batch scale deployment/crunch --replicas 3
    if [ "$i" -le 2 ]; then
      oncall -n batch label deployment/crunch --overwrite debug=true
      sleep 3
      as gitops/agent -n batch label deployment/crunch debug-
    fi
    echo "{\"apiVersion\":\"v1\",\"kind\":\"Node\",\"metadata\":{\"name\":\"spot-$i\"}}" | as kube-system/cluster-autoscaler create -f -
    [ "$i" != 3 ] || ci -n kube-system rollout restart daemonset/node-local-dns
    [ "$i" != 4 ] || as kube-system/cluster-autoscaler delete node spot-1 spot-2
    sleep 8
  done
  sleep 100
}
