# One stepped load, split among four pods. docs/tools.md says how to merge their results, and what
# of this file has been run. Set the image, BROKERS and START_AT before you apply it.
apiVersion: batch/v1
kind: Job
metadata:
  name: kring-bench
spec:
  completionMode: Indexed
  # These two and WORKERS must be equal.
  completions: 4
  parallelism: 4
  # A second try would miss the common start. The other workers carry on if one fails.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 3600
  template:
    metadata:
      labels: { app: kring-bench }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: kring-bench }
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        # This may forbid io_uring, and epoll is then used. README.md has a profile that allows it.
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          # Your own image, with kring-bench and sh on its PATH.
          image: registry.example/kring-bench:0.2.0
          env:
            - { name: WORKERS, value: "4" }
            - { name: BROKERS, value: "kafka.example:9092" }
            # Late enough for every pod to be running: date -u -d '+3 min' +%FT%TZ
            - { name: START_AT, value: "2030-01-31T12:00:00Z" }
            - { name: STEPS, value: "100k,200k,400k,800k" }
            - { name: DURATION, value: "4m" }
          # The log has the progress and the summary, then the JSON.
          command:
            - sh
            - -c
            - |
              result=`mktemp`
              kring-bench run --bootstrap-server "$BROKERS" --topic kring-bench --partitions 48 \
                --steps "$STEPS" --duration "$DURATION" --record-size 1KiB \
                --worker "$JOB_COMPLETION_INDEX/$WORKERS" --start-at "$START_AT" \
                --json "$result" 2>&1
              status=$?
              cat "$result"
              exit $status
          # No CPU limit: throttling would show as latency.
          resources:
            requests: { cpu: "2", memory: 512Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
