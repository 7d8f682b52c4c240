//! Forecasts the arrival of jobs in one pool, and how many idle nodes are worth their cost.
//!
//! The only input is the number of nodes that jobs hold or wait for. A rise in it is an *arrival*,
//! and a fall is a job ending. Both are *events*, and an event's *size* is its number of nodes.
//!
//! Work comes in bursts: after an event another job is likely to arrive soon, often of the same
//! size. That is modelled as a Hawkes process. Each event raises the expected rate of arrivals, and
//! its effect decays exponentially, over each of five time scales. How much each kind of event
//! raises the rate is learnt online, by sharing the credit for each arrival among the events before
//! it.
//!
//! The constants were tuned on two public job logs; `docs/performance.md` has the method.

use std::array;

use jiff::Timestamp;

use crate::{
    model::{ArrivalRate, Forecast, JobSize},
    timing::USUAL_BOOT,
    units::Duration,
};

/// The time constants, in seconds, with which an event's effect decays.
const TIME_SCALES: [f32; Forecast::TIME_SCALES] = [25.0, 125.0, 625.0, 3125.0, 15_625.0];
/// Each arrival multiplies all that has been learnt by this, so that old habits are forgotten.
const RETENTION: f32 = 0.995;
/// How many arrivals an event is expected to bring, before anything has been learnt.
const PRIOR: f32 = 0.05;

/// The fixed `idle_timeout` that `auto` measures itself against. For large nodes it is shortened, as
/// a fixed one would be, and that is the `baseline` below.
pub(super) const BASELINE_TIMEOUT: Duration = Duration::minutes(5);
/// For each arrival that would wait for a boot under the baseline, `auto` aims to have this many.
const TARGET_SHARE_OF_WAITS: f32 = 0.85;
/// How far one arrival moves `caution`, which scales the cost of a wait, towards that aim.
const LEARNING_RATE: f32 = 0.02;
/// The least and the most `caution`.
const CAUTION_RANGE: [f32; 2] = [-2.0, 3.0];
/// With a `caution` of zero, making a job wait is as bad as keeping this many nodes idle meanwhile.
const COST_OF_A_WAIT: f32 = 40.0;

/// The most nodes kept beyond a job's size, for the small jobs that may arrive before it.
const MAX_EXTRA: u16 = 8;
/// The most recent peaks that are stored.
const MAX_PEAKS: usize = 16;

/// One number for each time scale and each kind of event.
type ByEvent = [[f32; Forecast::EVENT_KINDS]; Forecast::TIME_SCALES];
/// The share of an event's effect that is left, on each time scale.
type Decay = [f32; Forecast::TIME_SCALES];

impl Forecast {
    /// Takes in an event: `wanted` is the new number of nodes that jobs hold or wait for. `waits`
    /// says that this plan has to launch or start some of them.
    pub(super) fn learn(&mut self, wanted: u32, waits: bool, baseline: Duration, now: Timestamp) {
        let nodes = u16::try_from(wanted.abs_diff(self.wanted)).unwrap_or(u16::MAX);
        let class = u32::from(nodes).next_power_of_two().ilog2() as usize;
        self.sizes.resize(self.sizes.len().max(class + 1), JobSize::default());
        let is_arrival = wanted > self.wanted;
        let decay = decay_over(Duration::between(self.changed_at, now));

        self.peaks.retain(|&(at, _)| now < at + baseline);
        if is_arrival {
            let baseline_waits = self.peaks.iter().all(|&(_, peak)| peak < wanted);
            self.adjust_caution(waits, baseline_waits);
            self.credit_arrival(class, decay);
        } else {
            self.record_peak(now);
        }
        self.apply_decay(decay);

        let size = &mut self.sizes[class];
        // This follows the largest recent event of its class, and slowly forgets an unusual one.
        size.nodes = (size.nodes * 0.98).max(nodes.into());
        size.arrivals += f32::from(is_arrival);
        for events in &mut size.events {
            events[usize::from(!is_arrival)] += 1.0;
        }
        (self.wanted, self.changed_at) = (wanted, now);
    }

    /// Notes the number of nodes that demand is falling from, which the baseline would still keep.
    fn record_peak(&mut self, now: Timestamp) {
        self.peaks.retain(|&(_, peak)| peak > self.wanted);
        self.peaks.push((now, self.wanted));
        // Merging the two oldest makes the baseline look a little better, and so the aim stricter.
        if self.peaks.len() > MAX_PEAKS {
            let (at, _) = self.peaks.remove(1);
            self.peaks[0].0 = at;
        }
    }

    /// Raises the cost of a wait when an arrival waited, and lowers it when the baseline would have
    /// made it wait. The two balance at the target share.
    fn adjust_caution(&mut self, waits: bool, baseline_waits: bool) {
        let excess = f32::from(waits) - TARGET_SHARE_OF_WAITS * f32::from(baseline_waits);
        let [least, most] = CAUTION_RANGE;
        self.caution = (self.caution + LEARNING_RATE * excess).clamp(least, most);
    }

    /// Shares the credit for one arrival among the kinds of event, by how much of its expected rate
    /// came from each.
    fn credit_arrival(&mut self, class: usize, decay: Decay) {
        let rates = arrivals_per_second(&self.expected_arrivals(&self.sizes[class]), decay);
        let total = rates.as_flattened().iter().sum::<f32>() + 1e-9;
        let learnt = self.rates.as_flattened_mut().iter_mut();
        for (ArrivalRate(arrivals, events), rate) in learnt.zip(rates.as_flattened()) {
            (*arrivals, *events) = (*arrivals * RETENTION + rate / total, *events * RETENTION);
        }
        for size in &mut self.sizes {
            size.arrivals *= RETENTION;
        }
    }

    /// Decays the recent events. The part that has decayed has had its chance to bring an arrival,
    /// so it is added to the events that each rate is measured over.
    fn apply_decay(&mut self, decay: Decay) {
        for (scale, left) in decay.into_iter().enumerate() {
            let decayed = self.events_of_any_size(scale).map(|events| events * (1.0 - left));
            let learnt = self.rates[scale].iter_mut();
            for (ArrivalRate(_, events), decayed) in learnt.zip(decayed.iter().cycle()) {
                *events += decayed;
            }
            // What is almost gone becomes zero, which keeps the stored forecast short.
            for events in self.sizes.iter_mut().flat_map(|size| &mut size.events[scale]) {
                *events = Some(*events * left).filter(|left| *left > 1e-5).unwrap_or(0.0);
            }
        }
    }

    /// The recent arrivals and the recent ends of all sizes together, on one time scale.
    fn events_of_any_size(&self, scale: usize) -> [f32; 2] {
        [0, 1].map(|kind| self.sizes.iter().map(|size| size.events[scale][kind]).sum())
    }

    /// How many more arrivals of this size the recent events are expected to bring. Events of any
    /// size count in proportion to how common this size is.
    fn expected_arrivals(&self, size: &JobSize) -> ByEvent {
        let share = size.arrivals / (self.sizes.iter().map(|it| it.arrivals).sum::<f32>() + 1e-9);
        array::from_fn(|scale| {
            let recent =
                [size.events[scale], self.events_of_any_size(scale).map(|all| all * share)];
            array::from_fn(|kind| {
                let ArrivalRate(arrivals, events) = self.rates[scale][kind];
                recent.as_flattened()[kind] * (arrivals + PRIOR) / (events + 1.0)
            })
        })
    }

    /// Returns a function from how long the pool has been quiet to how many of its `unused` nodes
    /// are worth keeping then.
    ///
    /// Gains and costs are compared over the length of one boot, in which each idle node costs 1.
    pub(super) fn worth_keeping(
        &self,
        unused: u16,
        baseline: Duration,
    ) -> impl Fn(Duration) -> u16 {
        let boot = seconds(self.boot_time.unwrap_or(USUAL_BOOT));
        // A large node costs more to keep, by as much as its baseline is shorter.
        let scale = seconds(baseline) / seconds(BASELINE_TIMEOUT);
        let cost_of_a_wait = COST_OF_A_WAIT * scale * self.caution.exp();
        // Nodes that other jobs free may make up the rest of a large job, but not most of it.
        let sizes = self.sizes.iter().filter(|size| size.nodes < f32::from(unused) * 2.0);
        let sizes: Vec<_> =
            sizes.map(|size| (round(size.nodes), self.expected_arrivals(size))).collect();

        move |quiet| {
            let decay = decay_over(quiet);
            let in_one_boot = |expected| {
                arrivals_per_second(expected, decay).as_flattened().iter().sum::<f32>() * boot
            };
            let arrivals: Vec<_> =
                sizes.iter().map(|(nodes, expected)| (*nodes, in_one_boot(expected))).collect();
            // The chance that a one-node job takes a kept node before a larger job comes for it.
            let small = arrivals.first().map_or(0.0, |&(_, arrivals)| arrivals);
            let taken_first = small / (1.0 + small);
            // A job that finds all its nodes saves their boots and its own wait. One that finds
            // only some of them waits all the same.
            let gain = |kept: u16| {
                let saved = arrivals.iter().filter_map(|&(nodes, arrivals)| {
                    let finds_all = 1.0 - taken_first.powi(i32::from(kept.checked_sub(nodes)?) + 1);
                    Some(arrivals * finds_all * (f32::from(nodes) + cost_of_a_wait))
                });
                saved.sum::<f32>() - f32::from(kept)
            };
            let choices = arrivals
                .iter()
                .flat_map(|&(nodes, _)| nodes.max(1)..=nodes.saturating_add(MAX_EXTRA));
            let best = choices.map(|kept| (gain(kept), kept)).max_by(|a, b| a.0.total_cmp(&b.0));
            best.filter(|(gain, _)| *gain > 0.0).map_or(0, |(_, kept)| kept.min(unused))
        }
    }
}

fn decay_over(quiet: Duration) -> Decay {
    TIME_SCALES.map(|scale| (-seconds(quiet) / scale).exp())
}

/// Turns the arrivals that events will bring in all into their rate now, after `decay`.
fn arrivals_per_second(expected: &ByEvent, decay: Decay) -> ByEvent {
    array::from_fn(|at| expected[at].map(|arrivals| arrivals * decay[at] / TIME_SCALES[at]))
}

fn seconds(time: Duration) -> f32 {
    std::time::Duration::from(time).as_secs_f32()
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn round(nodes: f32) -> u16 {
    nodes.round() as u16
}
