//! The page's pictures, in SVG. They share one axis of time. Each outcome has a labelled row, so they need no colour.

use askama::Template;
use brownout_verdict::observations::{Lane, Level, Life, ProgramLane, Span, Tally, Timeline};

use crate::stored::RunReport;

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

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    description: &'static str,
    height: f64,
    /// From the back to the front.
    shapes: Vec<Shape>,
}

enum Shape {
    Bar { class: &'static str, corner: Point, size: Point, tip: String },
    Label { class: &'static str, at: Point, anchor: &'static str, words: String },
    Line { class: &'static str, from: Point, to: Point },
    Retry { at: Point, tip: String },
}

/// To a tenth, which keeps the page small.
struct Point {
    x: f64,
    y: f64,
}

impl From<(f64, f64)> for Point {
    fn from((x, y): (f64, f64)) -> Self {
        Self { x: (x * 10.0).round() / 10.0, y: (y * 10.0).round() / 10.0 }
    }
}

struct Canvas {
    shapes: Vec<Shape>,
    seconds: f64,
    /// The top of the next row.
    y: f64,
}

impl Canvas {
    fn new(run: &RunReport) -> Self {
        Self { shapes: Vec::new(), seconds: run.seconds.max(0.01), y: TOP }
    }

    fn x(&self, at: f64) -> f64 {
        LEFT + (at / self.seconds).clamp(0.0, 1.0) * (RIGHT - LEFT)
    }

    fn bar(&mut self, class: &'static str, span: Span, (top, height): (f64, f64), tip: &str) {
        let left = self.x(span.from);
        let size = ((self.x(span.to) - left).max(2.5), height).into();
        self.shapes.push(Shape::Bar { class, corner: (left, top).into(), size, tip: tip.into() });
    }

    fn label(&mut self, class: &'static str, at: (f64, f64), anchor: &'static str, words: &str) {
        self.shapes.push(Shape::Label { class, at: at.into(), anchor, words: words.into() });
    }

    fn line(&mut self, class: &'static str, from: (f64, f64), to: (f64, f64)) {
        self.shapes.push(Shape::Line { class, from: from.into(), to: to.into() });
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
        self.outcomes(&lane.bins, bin_seconds);
        self.shade(lane, top);
        self.y += 4.0;
    }

    fn outcomes(&mut self, bins: &[Tally], bin_seconds: f64) {
        let all: Tally = bins.iter().copied().sum();
        for (name, class, count) in
            OUTCOMES.into_iter().filter(|(_, class, count)| count(&all) > 0 || *class == "ok")
        {
            self.label("", (12.0, self.y + 14.0), "start", &format!("{name}: {}", count(&all)));
            let most = bins.iter().map(count).max().unwrap_or(1) as f64;
            for (index, bin) in bins.iter().enumerate().filter(|(_, bin)| count(bin) > 0) {
                let from = index as f64 * bin_seconds;
                let height = 6.0 + 12.0 * count(bin) as f64 / most;
                self.bar(
                    class,
                    Span { from, to: from + bin_seconds },
                    (self.y + 19.0 - height, height),
                    &format!("{from:.2} s: {}", count(bin)),
                );
            }
            self.y += ROW;
        }
    }

    fn lives(&mut self, lives: &[Life]) {
        let y = self.y;
        for Life { span, exit } in lives {
            self.bar("life", *span, (y + 10.0, 5.0), &format!("started at {:.2} s", span.from));
            self.bar("life", Span { to: span.from, ..*span }, (y + 5.0, 15.0), "started");
            if let Some(exit) = exit {
                self.bar("bad", Span { from: span.to, ..*span }, (y + 3.0, 19.0), exit);
            }
        }
    }

    fn program(&mut self, program: &ProgramLane) {
        self.heading(program.short_name());
        self.lives(&program.lives);
        self.y += ROW;
        self.outcomes(&program.bins, program.bin_seconds);
        self.y += 4.0;
    }

    fn shade(&mut self, lane: &Lane, top: f64) {
        let over = std::mem::take(&mut self.shapes);
        lane.faults
            .iter()
            .flat_map(|(_, spans)| spans)
            .for_each(|span| self.bar("shade", *span, (top, self.y - top), ""));
        self.shapes.extend(over);
    }

    /// Adds the axis and the moment of failure.
    fn finish(mut self, run: &RunReport, description: &'static str) -> Chart {
        let over = std::mem::take(&mut self.shapes);
        let bottom = self.y;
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
        self.shapes.extend(over);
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
        Chart { description, height: bottom + 24.0, shapes: self.shapes }
    }
}

fn shortened(name: &str) -> String {
    console::truncate_str(name, LABEL_CHARS, "…").into()
}

pub(super) fn lanes(run: &RunReport, timeline: &Timeline) -> Chart {
    let mut canvas = Canvas::new(run);
    timeline.lanes.iter().for_each(|lane| canvas.lane(lane, timeline.bin_seconds));
    for program in &timeline.programs {
        canvas.program(program);
    }
    if !timeline.lives.is_empty() {
        canvas.heading("subject");
        let y = canvas.y;
        canvas.lives(&timeline.lives);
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

/// Each has a scale of its own, from zero to the peak that its label names.
pub(super) fn levels(run: &RunReport, timeline: &Timeline) -> Option<Chart> {
    const HEIGHT: f64 = 40.0;
    let width = timeline.bin_seconds;
    // A rate over less than a second would only count single writes.
    let second = (1.0 / width).ceil().max(1.0) as usize;
    let each = |value: fn(&Level) -> f64| Vec::from_iter(timeline.levels.iter().map(value));
    let rates = timeline.levels.chunks(second).flat_map(|bins| {
        let writes: f64 = bins.iter().map(|it| it.writes as f64).sum();
        vec![writes / (second as f64 * width); bins.len()]
    });
    let mut canvas = Canvas::new(run);
    for (name, values, lasts) in [
        ("watches", each(|it| it.watches as f64), true),
        ("memory, MiB", each(|it| it.memory_bytes as f64 / f64::from(1 << 20)), true),
        ("writes a second", rates.collect(), false),
    ] {
        let peak = values.iter().copied().fold(0.0, f64::max);
        if peak == 0.0 {
            continue;
        }
        canvas.heading(name);
        canvas.label(
            "",
            (12.0, canvas.y + 34.0),
            "start",
            &format!("at most {}", (peak * 100.0).round() / 100.0),
        );
        let mut index = 0;
        for same in values.chunk_by(|one, other| one == other) {
            let from = index as f64 * width;
            index += same.len();
            let to =
                if lasts && index == values.len() { run.seconds } else { index as f64 * width };
            let height = (HEIGHT * same[0] / peak).round();
            canvas.bar(
                "level",
                Span { from, to },
                (canvas.y + 6.0 + HEIGHT - height, height),
                &format!("{:.1}", same[0]),
            );
        }
        canvas.y += HEIGHT + 6.0;
    }
    (canvas.y > TOP)
        .then(|| canvas.finish(run, "The subject's watches, memory and writes, over time"))
}

/// The gaps run from a millisecond to minutes, so their scale is logarithmic.
pub(super) fn gaps(run: &RunReport, timeline: &Timeline) -> Chart {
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
        let tip = format!("{}: {:.3} s after it failed", retry.call, retry.gap);
        canvas.shapes.push(Shape::Retry { at: (canvas.x(retry.at), y(retry.gap)).into(), tip });
    }
    timeline.lanes.iter().for_each(|lane| canvas.shade(lane, TOP));
    canvas.finish(run, "The time from each failure to its retry")
}
