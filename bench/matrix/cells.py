"""What the matrix runs."""

from dataclasses import dataclass, field
from pathlib import Path

SUBJECTS = Path(__file__).resolve().parents[2] / "tests/subjects"
FRAMEWORKS = ["controller-runtime", "kube-rs", "kopf", "python", "fabric8"]
# The options make it start sooner.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", str(SUBJECTS / "java/target/subjects.jar")]
READY = (
    "kubectl -n NAMESPACE get widget a -o jsonpath={.status.ready} | grep true"
    " && test $(kubectl -n NAMESPACE get configmaps -l widget -o name | wc -l) = 1"
)


@dataclass(frozen=True)
class Row:
    profile: str
    flaw: str
    params: dict[str, str] = field(default_factory=dict)
    resolves_name: bool = False
    # A fault on etcd would reach every other run on a shared cluster.
    own_cluster: bool = False
    elects: bool = False
    takes_minutes: bool = False
    # A Go subject gets the fast clock, and any other the profile's short form.
    takes_hours: bool = False
    # The other libraries have this flaw themselves, so no subject on them is sound. `suite:client` shows that.
    only_client_go: bool = False
    # The subject serves two kinds of work, each from its creation to its deletion.
    whole_life: bool = False
    # The subject keeps a Ready condition. On controller-runtime, it looks again this often.
    probes_every: str = ""

    @property
    def name(self) -> str:
        return f"{self.profile}+{self.flaw}" if self.whole_life or self.probes_every else self.profile

    @property
    def frameworks(self) -> list[str]:
        if self.probes_every:
            return ["controller-runtime", "python"]
        return FRAMEWORKS[: 1 if self.elects or self.only_client_go else None]


ROWS = [
    Row("aggregated-api-stale", "strict-discovery"),
    *(Row("apiserver-blips", flaw, takes_hours=True, probes_every="10m") for flaw in ("leaks-watches", "never-resets")),
    Row("apiserver-errors-at-startup", "exit-at-startup"),
    Row("apiserver-flapping", "dead-worker"),
    Row("apiserver-outage-60s", "dead-worker"),
    Row("apiserver-refused", "dead-worker"),
    *(
        Row("apiserver-refused", flaw, whole_life=True)
        for flaw in ("gives-up", "drops-work", "second-controller-dead", "stops-updating", "stops-deleting")
    ),
    Row("apiserver-refused-at-startup", "exit-at-startup"),
    Row("apiserver-rollout", "dead-worker"),
    Row("apiserver-slow", "exit-at-startup"),
    Row("apiserver-throttling", "ignore-retry-after"),
    Row("apiserver-unreachable-at-startup", "exit-at-startup"),
    Row("apiserver-untrusted-at-startup", "exit-at-startup"),
    Row("bootstrap", "exit-at-startup", {"settle": "10s"}, resolves_name=True, own_cluster=True),
    # The Python subject lists again every 50 s, which would make up for a dropped write.
    Row("conflict-storm", "swallow-error", {"within": "30s"}),
    Row("crd-missing-at-startup", "needs-crd", {"group": "brownout.example"}),
    Row("create-response-lost", "duplicate", {"ready": READY}),
    Row("dead-connection", "lost-watch", takes_minutes=True),
    # By default a lookup may get through at the resolver's second try, and then no flaw is met.
    Row("dns-flaky", "exit-at-startup", {"failing": "0.99"}, resolves_name=True),
    Row("dns-refused-at-startup", "exit-at-startup", resolves_name=True),
    Row("dns-slow", "exit-at-startup", resolves_name=True),
    # The API server hides a shorter election or delay from its clients.
    Row("etcd-leader-change", "exit-at-startup", {"election": "8s"}, own_cluster=True),
    Row("etcd-names-nxdomain", "exit-at-startup", resolves_name=True),
    Row("etcd-refused", "exit-at-startup", own_cluster=True),
    Row("etcd-slow", "exit-at-startup", {"delay": "2500ms"}, own_cluster=True),
    Row("leader-partitioned", "resumes", elects=True, probes_every="1s"),
    Row("lease-lost", "outlives-lease", elects=True),
    Row("lease-renewal-hangs", "no-timeout", elects=True),
    Row("optional-field-missing", "nil-pointer", {"resource": "widgets", "field": "/spec/style", "ready": READY}),
    *(Row("read-fails-once", flaw, probes_every="1s") for flaw in ("flips", "loops")),
    Row("resource-version-too-large", "lost-watch", only_client_go=True),
    Row("slow-prerequisite", "ready-too-soon", {"first": "configmaps", "later": "widgets"}),
    Row("watch-error", "lost-watch", only_client_go=True),
    Row("watch-expired", "lost-watch"),
    Row("watch-expiries", "leaks-threads", takes_hours=True, probes_every="10m"),
    Row("watch-stalled", "lost-watch", takes_minutes=True),
    Row("watch-throttled", "lost-watch"),
    Row("write-fails-once", "swallow-error", {"within": "30s"}),
]


@dataclass(frozen=True)
class Cell:
    row: Row
    framework: str
    is_sound: bool
    turn: int = 1

    @property
    def name(self) -> str:
        return f"{self.row.name}/{self.framework}/{'sound' if self.is_sound else 'flawed'}/{self.turn}"

    def needs_own_cluster(self, clock: str) -> bool:
        is_long_in_go = self.row.takes_hours and self.framework == "controller-runtime"
        return self.row.own_cluster or clock == "fast" or (clock == "auto" and is_long_in_go)

    def command(self, namespace: str, examples: Path) -> list[str]:
        flaw = "" if self.is_sound else self.row.flaw
        name = "etcd-0.test" if self.row.resolves_name else ""
        if self.framework == "controller-runtime":
            flags = [f"--namespace={namespace}", f"--flaw={flaw}", f"--resolve={name}", "--optimistic"]
            flags += ["--discover"] * (self.row.flaw == "strict-discovery") + ["--leader-elect=10s"] * self.row.elects
            flags += [f"--probe-every={self.row.probes_every}"] * bool(self.row.probes_every)
            return ["controller-runtime", *flags, *["--life"] * self.row.whole_life]
        if self.row.probes_every:
            return [
                "python3",
                str(SUBJECTS / "python/lasting_operator.py"),
                namespace,
                flaw,
                *["elects"] * self.row.elects,
            ]
        program = {
            "kube-rs": [str(examples / "widgets")],
            "kopf": ["python3", str(SUBJECTS / "python/kopf_operator.py")],
            "python": ["python3", str(SUBJECTS / "python/plain_operator.py")],
            "fabric8": [*JAVA, "subjects.Widgets"],
        }[self.framework]
        variables = [f"FLAW={flaw}", *[f"RESOLVE={name}"] * bool(name), *["LIFE=1"] * self.row.whole_life]
        return ["env", *variables, *program, namespace]


def all_cells(turns: int) -> list[Cell]:
    """Each flawed subject once, and each sound one `turns` times. The long runs of each turn come first."""
    pairs = [(row, name) for row in ROWS for name in row.frameworks]
    cells = [Cell(*pair, is_sound) for pair in pairs for is_sound in (True, False)]
    cells += [Cell(*pair, True, turn) for turn in range(2, turns + 1) for pair in pairs]
    return sorted(cells, key=lambda cell: (cell.turn, not (cell.row.takes_minutes or cell.row.takes_hours)))
