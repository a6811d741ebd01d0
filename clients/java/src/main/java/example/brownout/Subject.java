package example.brownout;

import brownout.v1.EventOuterClass.Exit;
import brownout.v1.EventOuterClass.SubjectEvent;
import brownout.v1.EventOuterClass.SubjectStarted;
import java.io.PrintStream;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;

/** The code under test. Closing it ends it, which is not held against it. */
public final class Subject implements AutoCloseable {
  /** Bounds the wait for output that a grandchild could keep open. */
  private static final long LAST_WORDS_MILLIS = 1000;

  /**
   * Starts an operator, and returns what stops it. A start that is still under way when the subject
   * is closed is interrupted, and must then clean up after itself.
   */
  @FunctionalInterface
  public interface Start {
    /** Send the operator's log to {@code logs}: that is where {@code noPanic} looks for crashes. */
    AutoCloseable start(PrintStream logs) throws Exception;
  }

  private final Reporter reporter;
  private final AtomicBoolean isStopped = new AtomicBoolean();
  private Callable<?> stop;

  private Subject(Reporter reporter) {
    this.reporter = reporter;
    reporter.report(
        SubjectEvent.newBuilder().setStarted(SubjectStarted.newBuilder().setReportsOutput(true)));
  }

  static Subject attach(Reporter reporter, Start start) {
    var subject = new Subject(reporter);
    var started = new CompletableFuture<AutoCloseable>();
    Thread starting =
        inBackground(
            () -> {
              PrintStream logs = reporter.lines();
              try {
                started.complete(start.start(logs));
              } catch (Exception | Error crash) {
                if (!subject.isStopped.get()) {
                  logs.print("Exception in thread \"subject\" ");
                  crash.printStackTrace(logs);
                  subject.exited(1);
                }
                started.complete(null);
              }
              return null;
            });
    subject.stop =
        () -> {
          starting.interrupt();
          AutoCloseable operator = started.get();
          if (operator != null) {
            operator.close();
            subject.exited(0);
          }
          return null;
        };
    return subject;
  }

  static Subject run(Reporter reporter, ProcessBuilder program) {
    Process process =
        BrownoutException.plainly(
            program.redirectOutput(ProcessBuilder.Redirect.PIPE).redirectErrorStream(true)::start);
    // The shell kills it when the pipe closes, which it does however the JVM ends.
    Process watchdog =
        BrownoutException.plainly(
            new ProcessBuilder(
                    "/bin/sh", "-c", "read -r _; kill -s KILL \"$0\"", "" + process.pid())
                ::start);
    var subject = new Subject(reporter);
    PrintStream logs = reporter.lines();
    Thread relay = inBackground(() -> process.getInputStream().transferTo(logs));
    Thread watcher =
        inBackground(
            () -> {
              int code = process.waitFor();
              watchdog.toHandle().destroyForcibly();
              relay.join(LAST_WORDS_MILLIS);
              logs.println();
              subject.exited(code);
              return null;
            });
    subject.stop =
        () -> {
          List<ProcessHandle> descendants = process.descendants().toList();
          process.toHandle().destroyForcibly();
          descendants.forEach(ProcessHandle::destroyForcibly);
          watcher.join();
          return null;
        };
    return subject;
  }

  private static Thread inBackground(Callable<?> work) {
    var thread = new Thread(new FutureTask<>(work), "brownout-subject");
    thread.setDaemon(true);
    thread.start();
    return thread;
  }

  private void exited(int code) {
    reporter.report(SubjectEvent.newBuilder().setExited(Exit.newBuilder().setCode(code)));
  }

  @Override
  public void close() {
    if (!isStopped.getAndSet(true)) {
      reporter.report(SubjectEvent.newBuilder().setStopping(true));
      BrownoutException.plainly(stop);
    }
  }
}
