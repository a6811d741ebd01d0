package example.brownout;

import brownout.v1.ControlOuterClass.ReportSubjectRequest;
import brownout.v1.EventOuterClass.SubjectEvent;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.io.ByteArrayOutputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Tells each profile on a target what the target's subject does. */
final class Reporter {
  private static final int MAX_LINE_BYTES = 64 << 10;
  private static final Set<Status.Code> JUDGED_OR_FORGOTTEN =
      Set.of(Status.Code.FAILED_PRECONDITION, Status.Code.NOT_FOUND);

  private final Brownout brownout;
  private final Set<Long> listening = new HashSet<>();
  private final Map<Long, StatusRuntimeException> missed = new HashMap<>();

  /** The present subject's start and exit, which a later profile must learn of too. */
  private List<SubjectEvent> life = List.of();

  Reporter(Brownout brownout) {
    this.brownout = brownout;
  }

  synchronized void add(long run) {
    listening.add(run);
    reportTo(run, life);
  }

  synchronized void report(SubjectEvent.Builder builder) {
    SubjectEvent event = builder.build();
    life =
        switch (event.getEventCase()) {
          case STARTED -> List.of(event);
          case STOPPING -> List.of();
          case EXITED -> life.isEmpty() ? life : List.of(life.get(0), event);
          default -> life;
        };
    List.copyOf(listening).forEach(run -> reportTo(run, List.of(event)));
  }

  synchronized void reportTo(long run, List<SubjectEvent> events) {
    // A blocking call would fail on a thread that has been asked to stop.
    boolean wasInterrupted = Thread.interrupted();
    try {
      brownout
          .promptly()
          .reportSubject(ReportSubjectRequest.newBuilder().setId(run).addAllEvents(events).build());
    } catch (StatusRuntimeException error) {
      listening.remove(run);
      if (!JUDGED_OR_FORGOTTEN.contains(error.getStatus().getCode())) {
        missed.put(run, error);
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  synchronized void throwIfMissed(long run) {
    if (missed.containsKey(run)) {
      throw new BrownoutException("cannot report what the subject did", missed.get(run));
    }
  }

  /** Reports what is written to it, line by line. */
  PrintStream lines() {
    var line = new ByteArrayOutputStream();
    var sink =
        new OutputStream() {
          @Override
          public void write(int next) {
            if (next == '\n') {
              report(SubjectEvent.newBuilder().setOutput(line.toString(StandardCharsets.UTF_8)));
              line.reset();
            } else if (line.size() < MAX_LINE_BYTES) {
              line.write(next);
            }
          }
        };
    return new PrintStream(sink, false, StandardCharsets.UTF_8);
  }
}
