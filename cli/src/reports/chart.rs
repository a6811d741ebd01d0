//! The page's two pictures, in SVG. They share one axis of time. Each outcome has a labelled row, so they need no colour.

use std::fmt::Write;

use brownout_engine::verdict::{Lane, RunReport, Span, Tally, Timeline};

use super::html::text;

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 190.0;
const RIGHT: f64 = 970.0;
const TOP: f64 = 20.0;
const ROW: f64 = 22.0;
const LABEL_CHARS: usize = 22;
const PLOT_HEIGHT: f64 = 150.0;

type Count = fn(&Tally) -> u64;
const OUTCOMES: [(&str, &str, Count); 4] = [
    ("dials turned away", "bad", |bin| bin.dials),
    ("injected failures", "bad", |bin| bin.injected),
    ("real failures", "failed", |bin| bin.failed),
    ("got through", "ok", |bin| bin.ok),
];

struct Canvas {
    svg: String,
    seconds: f64,
    /// The top of the next row.
    y: f64,
}

impl Canvas {
    fn new(run: &RunReport) -> Self {
        Self { svg: String::new(), seconds: run.seconds.max(0.01), y: TOP }
    }

    fn x(&self, at: f64) -> f64 {
        LEFT + (at / self.seconds).clamp(0.0, 1.0) * (RIGHT - LEFT)
    }

    fn bar(&mut self, class: &str, span: Span, (top, height): (f64, f64), tip: &str) {
        let (x, width) = (self.x(span.from), (self.x(span.to) - self.x(span.from)).max(2.5));
        let _ = write!(
            self.svg,
            r#"<rect class="{class}" x="{x:.1}" y="{top:.1}" width="{width:.1}" height="{height:.1}"><title>{}</title></rect>"#,
            text(tip)
        );
    }

    fn label(&mut self, class: &str, (x, y): (f64, f64), anchor: &str, words: &str) {
        let _ = write!(
            self.svg,
            r#"<text class="{class}" x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#,
            text(words)
        );
    }

    fn line(&mut self, class: &str, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) {
        let _ = write!(
            self.svg,
            r#"<line class="{class}" x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}"/>"#
        );
    }

    fn heading(&mut self, name: &str) {
        self.line("grid", (0.0, self.y), (RIGHT, self.y));
        self.label("name", (0.0, self.y + 16.0), "start", &shortened(name));
    }

    fn lane(&mut self, lane: &Lane, bin_seconds: f64) {
        self.heading(&lane.target);
        self.y += ROW;
        let top = self.y;
        for (rule, spans) in &lane.faults {
            self.label("", (12.0, self.y + 14.0), "start", &format!("fault {}", shortened(rule)));
            spans.iter().for_each(|span| {
                self.bar(
                    "window",
                    *span,
                    (self.y + 5.0, 10.0),
                    &format!("{rule}: {:.2} s to {:.2} s", span.from, span.to),
                )
            });
            self.y += ROW;
        }
        let all: Tally = lane.bins.iter().copied().sum();
        for (name, class, count) in
            OUTCOMES.into_iter().filter(|(_, class, count)| count(&all) > 0 || *class == "ok")
        {
            self.label("", (12.0, self.y + 14.0), "start", &format!("{name}: {}", count(&all)));
            let most = lane.bins.iter().map(count).max().unwrap_or(1) as f64;
            for (index, bin) in lane.bins.iter().enumerate().filter(|(_, bin)| count(bin) > 0) {
                let (from, height) =
                    (index as f64 * bin_seconds, 6.0 + 12.0 * count(bin) as f64 / most);
                self.bar(
                    class,
                    Span { from, to: from + bin_seconds },
                    (self.y + 19.0 - height, height),
                    &format!("{from:.2} s: {}", count(bin)),
                );
            }
            self.y += ROW;
        }
        self.shade(lane, top);
        self.y += 4.0;
    }

    fn shade(&mut self, lane: &Lane, top: f64) {
        let over = std::mem::take(&mut self.svg);
        lane.faults
            .iter()
            .flat_map(|(_, spans)| spans)
            .for_each(|span| self.bar("shade", *span, (top, self.y - top), ""));
        self.svg += &over;
    }

    /// Adds the axis and the moment of failure.
    fn finish(mut self, run: &RunReport, description: &str) -> String {
        let (over, bottom) = (std::mem::take(&mut self.svg), self.y);
        let decade = 10f64.powf((self.seconds / 8.0).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|factor| factor * decade)
            .into_iter()
            .find(|step| self.seconds / step <= 10.0)
            .unwrap_or(10.0 * decade);
        for at in (0..=10).map(|tick| f64::from(tick) * step).take_while(|at| *at <= run.seconds) {
            self.line("grid", (self.x(at), TOP), (self.x(at), bottom + 4.0));
            self.label(
                "",
                (self.x(at), bottom + 18.0),
                "middle",
                &format!("{} s", (at * 1000.0).round() / 1000.0),
            );
        }
        self.svg += &over;
        if let Some(evidence) = run.evidence() {
            let x = self.x(evidence.at_seconds);
            self.line("moment", (x, TOP - 4.0), (x, bottom));
            self.label(
                "bad",
                (x, TOP - 8.0),
                if x > RIGHT - 80.0 { "end" } else { "middle" },
                &format!("✗ failed at {:.1} s", evidence.at_seconds),
            );
        }
        format!(
            r#"<svg viewBox="0 0 {WIDTH} {:.0}" role="img" aria-label="{description}">{}</svg>"#,
            bottom + 24.0,
            self.svg
        )
    }
}

fn shortened(name: &str) -> String {
    console::truncate_str(name, LABEL_CHARS, "…").into()
}

pub(super) fn lanes(run: &RunReport, timeline: &Timeline) -> String {
    let mut canvas = Canvas::new(run);
    timeline.lanes.iter().for_each(|lane| canvas.lane(lane, timeline.bin_seconds));
    if !timeline.lives.is_empty() {
        canvas.heading("subject");
        let y = canvas.y;
        for life in &timeline.lives {
            canvas.bar(
                "life",
                life.span,
                (y + 10.0, 5.0),
                &format!("started at {:.2} s", life.span.from),
            );
            canvas.bar(
                "life",
                Span { to: life.span.from, ..life.span },
                (y + 5.0, 15.0),
                "started",
            );
            if let Some(exit) = &life.exit {
                canvas.bar("bad", Span { from: life.span.to, ..life.span }, (y + 3.0, 19.0), exit);
            }
        }
        // Only the last exit is spelled out, since labels would overlap.
        let mut exits =
            timeline.lives.iter().filter_map(|life| Some((life.span.to, life.exit.as_ref()?)));
        if let Some((at, exit)) = exits.next_back() {
            let x = canvas.x(at);
            let (x, anchor) = if x > WIDTH / 2.0 { (x - 6.0, "end") } else { (x + 8.0, "start") };
            canvas.label("", (x, y + 34.0), anchor, exit);
        }
        let restarts = timeline.lives.len() - 1;
        canvas.label("", (12.0, y + 34.0), "start", &format!("restarts: {restarts}"));
        canvas.y += 2.0 * ROW;
    }
    canvas.finish(run, "Faults, calls by outcome, and the subject's lives, over time")
}

/// The gaps run from a millisecond to minutes, so their scale is logarithmic.
pub(super) fn gaps(run: &RunReport, timeline: &Timeline) -> String {
    const DECADES: [&str; 6] = ["1 ms or less", "10 ms", "100 ms", "1 s", "10 s", "100 s"];
    let mut canvas = Canvas::new(run);
    let y = |gap: f64| TOP + PLOT_HEIGHT * (1.0 - ((gap.log10() + 3.0) / 5.0).clamp(0.0, 1.0));
    canvas.y += PLOT_HEIGHT + 6.0;
    for (decade, name) in (-3..).zip(DECADES) {
        let y = y(10f64.powi(decade));
        canvas.line("grid", (LEFT, y), (RIGHT, y));
        canvas.label("", (LEFT - 8.0, y + 4.0), "end", name);
    }
    for retry in &timeline.retries {
        let tip = text(&format!("{}: {:.3} s after it failed", retry.call, retry.gap));
        let _ = write!(
            canvas.svg,
            r#"<circle class="retry" cx="{:.1}" cy="{:.1}" r="3"><title>{tip}</title></circle>"#,
            canvas.x(retry.at),
            y(retry.gap)
        );
    }
    timeline.lanes.iter().for_each(|lane| canvas.shade(lane, TOP));
    canvas.finish(run, "The time from each failure to its retry")
}
