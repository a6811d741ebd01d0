package example.brownout;

import brownout.v1.ControlOuterClass.AwaitRequest;
import brownout.v1.ControlOuterClass.AwaitResponse;
import brownout.v1.ControlOuterClass.EventFilter;
import brownout.v1.ControlOuterClass.Match;
import brownout.v1.ControlOuterClass.VerifyResponse;
import brownout.v1.EventOuterClass.Event;
import brownout.v1.VerdictOuterClass.Verdict;
import io.fabric8.kubernetes.client.Config;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.function.Consumer;

/** A listener that only one test uses. */
public final class Target {
  private static final Profile REHEARSAL =
      Profile.text("{name: rehearsal, expect: [reconciles: {within: 30s}]}");

  /** The way to a cluster through Brownout. */
  record Route(Config config, Path kubeconfig) {}

  final Brownout brownout;
  final Reporter reporter;

  /** It leads past Brownout, for the commands of profiles. It is null where there is no cluster. */
  final Path directKubeconfig;

  private final String name;
  private final String address;
  private final Route route;
  private volatile long cursor;
  private volatile Fault.Supply supply;

  Target(Brownout brownout, String name, String address, Route route, Path directKubeconfig) {
    this.brownout = brownout;
    this.name = name;
    this.address = address;
    this.route = route;
    this.directKubeconfig = directKubeconfig;
    reporter = new Reporter(brownout);
  }

  /** What the server calls it. */
  public String name() {
    return name;
  }

  /** Where clients dial its first endpoint. */
  public String address() {
    return address;
  }

  /** Settings that lead through Brownout. */
  public Config config() {
    return route().config();
  }

  /** A file that does the same. */
  public Path kubeconfig() {
    return route().kubeconfig();
  }

  private Route route() {
    return Objects.requireNonNull(route, "this target is no cluster; use its address");
  }

  /**
   * Injects a profile until the fault or the connection is closed. Every target that the profile
   * names stands for this one.
   */
  public Fault hold(Profile profile) {
    return hold(profile, supply);
  }

  private Fault hold(Profile profile, Fault.Supply work) {
    var request = profile.request.toBuilder();
    if (!name.isEmpty() && !request.containsTargets("*")) {
      request.putTargets("*", name);
    }
    var fault = new Fault(this, request.build(), work);
    cursor = fault.applied.getCursor();
    return fault;
  }

  /**
   * Lets {@link Fault#verify} decide {@code reconciles}, which most built-in profiles expect.
   *
   * <p>{@code give} must create an object of the given name, not through Brownout. The subject has
   * acted once it writes to an object whose name or namespace contains the name. Call this while
   * the subject runs, and before {@link #hold}. It gives work once, and fails the test if the
   * subject ignores work even with no faults.
   */
  public void supplyWork(Consumer<String> give) {
    try (Fault trial = hold(REHEARSAL, new Fault.Supply(give, false))) {
      VerifyResponse verdict = trial.verdict(Duration.ZERO);
      if (verdict.getReport().getVerdict() != Verdict.VERDICT_PASS) {
        throw new AssertionError(
            "With no faults, the subject wrote nothing that is named after its work.\n"
                + verdict.getText());
      }
    }
    supply = new Fault.Supply(give, true);
  }

  /**
   * Starts a program as this target's subject, with KUBECONFIG set where there is one. It takes
   * over the program's output.
   */
  public Subject run(ProcessBuilder program) {
    if (route != null) {
      program.environment().put("KUBECONFIG", route.kubeconfig().toString());
    }
    return keep(Subject.run(reporter, program));
  }

  /**
   * Starts an operator in this JVM as the subject, on a thread of its own. An exception from its
   * start is a crash.
   */
  public Subject attach(Subject.Start start) {
    return keep(Subject.attach(reporter, start));
  }

  private Subject keep(Subject subject) {
    brownout.onClose(subject::close);
    return subject;
  }

  /**
   * Waits for a matching response that came after the last {@code hold} or {@code await} on this
   * target.
   */
  public Event await(Match.Builder match, Duration limit) {
    var request =
        AwaitRequest.newBuilder()
            .setCursor(cursor)
            .setTimeout(Brownout.convert(limit))
            .setFilter(EventFilter.newBuilder().setTarget(name).setMatch(match))
            .build();
    AwaitResponse found = BrownoutException.plainly(() -> brownout.control().await(request));
    cursor = found.getCursor();
    return found.getEvents(0);
  }
}
