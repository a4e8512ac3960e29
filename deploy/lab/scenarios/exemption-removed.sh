story="A clean-up takes the label off a namespace that exempted it from its own fail-closed webhook. Later somebody deletes the webhook's only pod, and no pod can be created again."

stage() {
  webhook Validating guard image-policy Ignore
  admin label namespace guard admission.example.test/exempt=true
  ci patch validatingwebhookconfiguration image-policy --type json -p '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Fail"}]'
  account kube-system label-cleaner
}

act() {
  sleep 20
  expect '{symptom: "deadlock risk", needs: "objects", cause: ["Namespace guard"], actor: "system:serviceaccount:kube-system:label-cleaner", mentions: ["deadlock"]}'
  as kube-system/label-cleaner label namespace guard admission.example.test/exempt-
  sleep 35
  ci annotate validatingwebhookconfiguration image-policy owner=security
  local from
  # A dying server sometimes admits its own replacement.
  while [ -n "$(admin -n guard get pods -o name)" ]; do
    from=$(now)
    oncall -n guard delete pods --all
  done
  expect "{from: \"$from\", symptom: \"webhook\", severity: \"critical\", confidence: \"linked\", cause: null,
    innocent: [\"ValidatingWebhookConfiguration image-policy\"], mentions: [\"image-policy\", \"exempt\", \"Pod guard/image-policy\"]}"
  sleep 80
}
