# The least that Aftershock needs. The first matching rule wins.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  # Health checks and discovery.
  - level: None
    nonResourceURLs: ["*"]

  # Bookkeeping that carries no intent, and what the informers see for themselves.
  - level: None
    resources:
      - {group: "", resources: [events, endpoints, serviceaccounts/token]}
      - {group: events.k8s.io}
      - {group: discovery.k8s.io}
      - {group: coordination.k8s.io}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}

  # Lists and watches show which workloads are controllers, and who floods the API server.
  - level: Metadata
    verbs: [list, watch]
  - level: None
    verbs: [get]

  # Never a body that may hold a secret.
  - level: Metadata
    resources:
      - {group: "", resources: [secrets, configmaps]}
      - {group: certificates.k8s.io}

  # Status is frequent. Its metadata still shows a writer that is being refused.
  - level: Metadata
    resources:
      - {group: "", resources: ["*/status"]}
      - {group: apps, resources: ["*/status"]}
      - {group: autoscaling, resources: ["*/status"]}
      - {group: batch, resources: ["*/status"]}
      - {group: policy, resources: ["*/status"]}

  # Writes of intent, with their result: rollouts, policies, cordons, evictions, and pod creation with
  # its failures and the webhooks that failed open.
  - level: RequestResponse
    resources:
      - {group: ""}
      - {group: admissionregistration.k8s.io}
      - {group: apps}
      - {group: autoscaling}
      - {group: batch}
      - {group: networking.k8s.io}
      - {group: policy}
      - {group: rbac.authorization.k8s.io}

  # For other writes, who and when. Custom resources may hold anything, so their bodies stay out.
  - level: Metadata
