package example.brownout;

import brownout.v1.ControlGrpc;
import brownout.v1.ControlOuterClass.ApplyRequest;
import brownout.v1.ControlOuterClass.ApplyResponse;
import brownout.v1.ControlOuterClass.ClearRequest;
import brownout.v1.ControlOuterClass.HoldRequest;
import brownout.v1.ControlOuterClass.StatusRequest;
import brownout.v1.ControlOuterClass.VerifyRequest;
import brownout.v1.ControlOuterClass.VerifyResponse;
import brownout.v1.EventOuterClass.SubjectEvent;
import brownout.v1.EventOuterClass.Task;
import brownout.v1.EventOuterClass.Work;
import brownout.v1.VerdictOuterClass.Verdict;
import io.grpc.Context;
import io.grpc.Status;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import java.util.function.Consumer;

/**
 * An applied profile. Its faults end when it or the connection is closed, or when the JVM dies or
 * freezes.
 */
public final class Fault implements AutoCloseable {
  private static final long LOOK_EVERY_MILLIS = 50;

  /**
   * New work for {@code reconciles}, and whether the subject has acted on such work with no faults.
   */
  record Supply(Consumer<String> give, boolean isRehearsed) {}

  final ApplyResponse applied;
  private final Target target;
  private final Brownout brownout;
  private final Supply supply;
  private final Context.CancellableContext stream = Context.ROOT.withCancellation();
  private BrownoutException unpolled;

  Fault(Target target, ApplyRequest request, Supply supply) {
    this.target = target;
    this.supply = supply;
    brownout = target.brownout;
    var hold = HoldRequest.newBuilder().setApply(request).build();
    applied =
        BrownoutException.plainly(
            stream.wrap(() -> brownout.control().hold(hold).next().getApplied()));
    brownout.onClose(stream::close);
    // Ending the stream clears it too, but the next test might not find traffic healthy yet.
    brownout.undoOnClose(stub -> stub.clear(clearing()));
    target.reporter.add(id());
    if (applied.getHasCommands()) {
      try {
        poll(request);
      } catch (BrownoutException error) {
        unpolled = error;
      }
    }
  }

  /** Has the profile's commands run on this side. The server runs none. */
  private void poll(ApplyRequest request) {
    if (brownout.hasTls) {
      throw new BrownoutException(
          "commands cannot be reported over TLS; use `brownout ctl apply` and `ctl verify`", null);
    }
    String source = request.hasBuiltin() ? request.getBuiltin() : "--text=" + request.getText();
    var command =
        Program.command(
            List.of("ctl", "--control=" + brownout.address, "poll", "--id=" + id(), source));
    request
        .getParamsMap()
        .forEach((name, value) -> command.command().add("--set=" + name + "=" + value));
    command.environment().put("BROWNOUT_TOKEN", brownout.token);
    if (target.directKubeconfig != null) {
      command.environment().put("KUBECONFIG", target.directKubeconfig.toString());
    }
    brownout.onClose(Program.begin(command)::close);
  }

  /** Whether it has commands to wait for. Throws if nothing runs them. */
  boolean isPolled() {
    if (unpolled != null) {
      throw unpolled;
    }
    return applied.getHasCommands();
  }

  public long id() {
    return applied.getId();
  }

  /** Ends the faults now. Their expectations can still be verified. */
  public void clear() {
    brownout.call(stub -> stub.clear(clearing()));
  }

  private ClearRequest clearing() {
    return ClearRequest.newBuilder().setId(id()).build();
  }

  /**
   * Waits for the verdict, watches for {@code settle} more, and fails the test with the evidence
   * unless it is PASS.
   */
  public void verify(Duration settle) {
    VerifyResponse verdict = verdict(settle);
    if (verdict.getReport().getVerdict() != Verdict.VERDICT_PASS) {
      throw new AssertionError("\n" + verdict.getText());
    }
  }

  /** {@link #verify} for a test that wants to look for itself. */
  public VerifyResponse verdict(Duration settle) {
    var request =
        VerifyRequest.newBuilder()
            .setId(id())
            .setSettle(Brownout.convert(settle))
            .setCallerPolls(isPolled())
            .build();
    if (supply != null) {
      report(Work.newBuilder().setAvailable(true));
    }
    var pending = ControlGrpc.newFutureStub(brownout.control().getChannel()).verify(request);
    try {
      VerifyResponse verdict =
          BrownoutException.plainly(
              () -> {
                while (supply != null && !pending.isDone()) {
                  giveDueWork();
                  Thread.sleep(LOOK_EVERY_MILLIS);
                }
                try {
                  return pending.get();
                } catch (ExecutionException failed) {
                  throw Status.fromThrowable(failed).asRuntimeException();
                }
              });
      target.reporter.throwIfMissed(id());
      return verdict;
    } finally {
      pending.cancel(true);
    }
  }

  private void giveDueWork() {
    var status = brownout.call(stub -> stub.status(StatusRequest.newBuilder().setId(id()).build()));
    for (Task task : status.getRuns(0).getDueList()) {
      if (!task.hasReconciles()) {
        continue;
      }
      var work = Work.newBuilder().setExpectation(task.getReconciles());
      if (supply.isRehearsed()) {
        report(work.setReactsWithoutFaults(true));
      }
      String name = "work-" + UUID.randomUUID().toString().substring(0, 8);
      report(work.setName(name).setGiven("the test gave " + name));
      supply.give().accept(name);
    }
  }

  private void report(Work.Builder work) {
    target.reporter.reportTo(id(), List.of(SubjectEvent.newBuilder().setWork(work).build()));
  }

  @Override
  public void close() {
    try {
      clear();
    } finally {
      stream.close();
    }
  }
}
