//! The replay's stand-in for a batch scheduler. It takes jobs from the log, starts them on the
//! [`Fleet`] as room appears, and gives the planner those that still wait as demand.
//!
//! Waiting jobs that are alike are kept as one group, so a long array costs no more than a short
//! one at each event.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use headcount_core::{
    model::{Demand, JobEnd, Shape},
    units::{Duration, Resources, count, greater_limit},
};
use jiff::Timestamp;

use crate::{
    fleet::Fleet,
    lines::Lines,
    member::Tenancy,
    room::{self, Number},
    shapes::Needs,
    trace::{Entry, NameId},
};

/// How many groups of one line are passed over in a round of starts. Slurm's `default_queue_depth`
/// looks no further either.
const DEPTH: usize = 100;
/// The most groups of one line that the planner is given, as the agent's report has no more shapes.
const MAX_SHAPES: usize = 1000;

/// A job's place in the log, which is its order of arrival.
type JobIndex = usize;

/// The jobs that have arrived and not yet ended.
pub(crate) struct JobQueue<'a> {
    log: &'a [Entry],
    whole_nodes: bool,
    pub(crate) lines: Lines<'a>,
    groups: Vec<Group>,
    /// Finds a group by its line and its jobs' needs.
    group_of: HashMap<(usize, Needs), usize>,
    /// For each line, the first job of each group that has any, with that group.
    heads: Vec<BTreeSet<(JobIndex, usize)>>,
    /// Keyed by when each job ends.
    running: BTreeMap<(Timestamp, JobIndex), Vec<(Number, Tenancy)>>,
    /// When a job last started, or arrived to find no other waiting.
    pub(crate) moved_at: Timestamp,
    /// The CPUs of the jobs that wait or run.
    pub(crate) wanted_cpus: f64,
    /// How many seconds each job that has started had waited.
    pub(crate) waits: Vec<f64>,
    /// The dollars that the jobs which have ended paid, by user.
    pub(crate) paid: HashMap<Option<NameId>, f64>,
    /// The jobs that were dropped, by reason.
    pub(crate) dropped: BTreeMap<&'static str, Vec<JobIndex>>,
}

/// Jobs that the scheduler can't tell apart.
struct Group {
    line: usize,
    shape: Shape,
    /// What each rank uses.
    used: Resources,
    /// The longest time limit since none of them waited, if each had one.
    time_limit: Option<Duration>,
    waiting: VecDeque<JobIndex>,
    /// Set once the planner has found that no pool could ever run them.
    is_impossible: bool,
}

/// How far one round of starts has got in one line.
struct Place {
    line: usize,
    /// The first job that has yet to be tried, with its group.
    from: (JobIndex, usize),
    /// How many groups have been passed over.
    passed: usize,
}

/// The reason, in [`JobQueue::dropped`], of the jobs that no pool could run.
const IMPOSSIBLE: &str = "fit no pool";

impl<'a> JobQueue<'a> {
    pub(crate) fn new(log: &'a [Entry], lines: Lines<'a>, whole_nodes: bool) -> Self {
        Self {
            log,
            whole_nodes,
            heads: vec![BTreeSet::new(); lines.all.len()],
            lines,
            groups: vec![],
            group_of: HashMap::new(),
            running: BTreeMap::new(),
            moved_at: Timestamp::MIN,
            wanted_cpus: 0.0,
            waits: vec![],
            paid: HashMap::new(),
            dropped: BTreeMap::new(),
        }
    }

    /// Puts a job at the back of its line.
    pub(crate) fn submit(&mut self, index: JobIndex, now: Timestamp) {
        if !self.has_waiting() {
            self.moved_at = now;
        }
        let job = &self.log[index];
        let (line, needs) = (self.lines.assign(job), Needs::of(job));
        let at = *self.group_of.entry((line, needs)).or_insert_with(|| {
            let own = &self.lines.all[line];
            let shape = needs.shape(&own.queues, &own.sizes, self.whole_nodes);
            let (used, waiting) = (needs.used_by_one_of(shape.ranks), VecDeque::new());
            self.groups.push(Group {
                line,
                shape,
                used,
                time_limit: None,
                waiting,
                is_impossible: false,
            });
            self.groups.len() - 1
        });
        let group = &mut self.groups[at];
        if group.is_impossible {
            return self.dropped.entry(IMPOSSIBLE).or_default().push(index);
        }
        self.heads[line].extend(group.waiting.is_empty().then_some((index, at)));
        let longest = greater_limit(group.time_limit, job.time_limit);
        group.time_limit = if group.waiting.is_empty() { job.time_limit } else { longest };
        group.waiting.push_back(index);
        self.lines.all[line].waiting += 1;
        self.lines.all[line].has_changed = true;
        self.wanted_cpus += f64::from(job.cpus);
    }

    /// Ends the jobs whose time is up, and frees their room.
    pub(crate) fn finish_jobs(&mut self, fleet: &mut Fleet<'_>, now: Timestamp) {
        while let Some(done) = self.running.first_entry().filter(|it| it.key().0 <= now) {
            let ((_, index), tenancies) = done.remove_entry();
            let job = &self.log[index];
            let paid = tenancies
                .iter()
                .filter_map(|(node, it)| fleet.update(*node, |on| on.finish_job(it, now)));
            *self.paid.entry(job.user).or_default() += paid.sum::<f64>();
            self.wanted_cpus -= f64::from(job.cpus);
        }
    }

    /// Starts jobs in order of arrival, until no line has one that may start. Returns whether any
    /// did.
    pub(crate) fn start_jobs(&mut self, fleet: &mut Fleet<'_>, now: Timestamp) -> bool {
        let waiting = self.lines.all.iter().enumerate().filter(|(_, line)| line.waiting > 0);
        let mut places: Vec<_> =
            waiting.map(|(line, _)| Place { line, from: (0, 0), passed: 0 }).collect();
        let started = self.waits.len();
        loop {
            let mut first = None;
            places.retain_mut(|place| {
                let Some(picks) = self.advance(place, fleet) else { return false };
                if first.as_ref().is_none_or(|(head, _)| place.from < *head) {
                    first = Some((place.from, picks));
                }
                true
            });
            let Some(((_, at), picks)) = first else { return self.waits.len() > started };
            self.start(at, picks, fleet, now);
        }
    }

    /// Moves on to the next job of a line that may start now, and returns the room that it would
    /// get.
    ///
    /// A job that doesn't fit holds up no other, as on Grid Engine and under Slurm's backfill.
    fn advance(&self, place: &mut Place, fleet: &Fleet<'_>) -> Option<Vec<(Number, u32)>> {
        let rooms = self.lines.all[place.line].pools.iter().map(|pool| &fleet.pools[*pool].room);
        self.heads[place.line].range(place.from..).take(DEPTH - place.passed).find_map(|&head| {
            let picks = room::find(rooms.clone(), &self.groups[head.1].shape);
            (place.from, place.passed) = (head, place.passed + usize::from(picks.is_none()));
            picks
        })
    }

    /// Starts the first job of a group, with so many ranks on each of these nodes.
    fn start(
        &mut self,
        at: usize,
        picks: Vec<(Number, u32)>,
        fleet: &mut Fleet<'_>,
        now: Timestamp,
    ) {
        let Group { line, shape, used, waiting, .. } = &mut self.groups[at];
        let Some(index) = waiting.pop_front() else { return };
        self.heads[*line].remove(&(index, at));
        self.heads[*line].extend(waiting.front().map(|next| (*next, at)));
        self.lines.all[*line].waiting -= 1;
        self.lines.all[*line].has_changed = true;
        if let Some(pool) = picks.first().and_then(|(node, _)| Some(fleet.member(*node)?.pool)) {
            fleet.pools[pool].jobs_started += 1;
        }
        let job = &self.log[index];
        let end = job.time_limit.map(|limit| JobEnd::after(now, limit));
        let tenancies = picks.into_iter().filter_map(|(node, ranks)| {
            Some((node, fleet.update(node, |on| on.start_job(shape, ranks, used, end, now))?))
        });
        self.running.insert((now + job.lasts, index), tenancies.collect());
        self.waits.push(now.duration_since(job.arrives).as_secs_f64());
        self.moved_at = now;
    }

    /// The waiting jobs in order of arrival, grouped by shape as the agent would report them, each
    /// with its line. The planner can do nothing for the jobs far back in a line that is held back.
    pub(crate) fn demand(&self) -> Vec<(usize, Demand)> {
        let heads = self.heads.iter().zip(&self.lines.all).flat_map(|(heads, line)| {
            heads.iter().take(if line.is_held_back { DEPTH } else { MAX_SHAPES })
        });
        let mut heads: Vec<_> = heads.collect();
        heads.sort_unstable();
        let (mut demand, mut places) = (Vec::<(_, Demand)>::new(), HashMap::new());
        for &(index, at) in heads {
            let Group { line, shape, waiting, time_limit, .. } = &self.groups[at];
            let place = *places.entry(shape).or_insert_with(|| {
                // The planner gives up on a shape that waits long beside free room. A job that is
                // only behind others in a moving line must not look like that.
                let waiting_since = self.log[index].arrives.max(self.moved_at);
                demand.push((*line, Demand::new(shape.clone(), 0, waiting_since)));
                demand.len() - 1
            });
            demand[place].1.add(count(waiting.len()), *time_limit);
        }
        demand
    }

    /// Drops the jobs of these shapes, both those that wait and those to come. Each would otherwise
    /// block its line for ever.
    pub(crate) fn drop_impossible(&mut self, shapes: &[Shape]) {
        let heads = self.heads.iter().flat_map(|heads| heads.iter().take(MAX_SHAPES));
        let found = heads.map(|(_, at)| *at).filter(|at| shapes.contains(&self.groups[*at].shape));
        for at in found.collect::<Vec<_>>() {
            self.groups[at].is_impossible = true;
            self.drop_group(at, IMPOSSIBLE);
        }
    }

    /// Drops every waiting job.
    pub(crate) fn give_up(&mut self) {
        for at in self.heads.iter().flatten().map(|(_, at)| *at).collect::<Vec<_>>() {
            self.drop_group(at, "never got a node");
        }
    }

    fn drop_group(&mut self, at: usize, why: &'static str) {
        let Group { line, waiting, .. } = &mut self.groups[at];
        let Some(first) = waiting.front() else { return };
        self.heads[*line].remove(&(*first, at));
        self.lines.all[*line].waiting -= count(waiting.len());
        self.dropped.entry(why).or_default().extend(&*waiting);
        self.wanted_cpus -= waiting.drain(..).map(|it| f64::from(self.log[it].cpus)).sum::<f64>();
    }

    /// Whether any job has yet to start.
    pub(crate) fn has_waiting(&self) -> bool {
        self.lines.all.iter().any(|line| line.waiting > 0)
    }

    /// When the first job that waits in a line arrived.
    pub(crate) fn oldest_in(&self, line: usize) -> Option<Timestamp> {
        self.heads[line].first().map(|(index, _)| self.log[*index].arrives)
    }

    /// When the next job ends, or `None` if none is running.
    pub(crate) fn next_end(&self) -> Option<Timestamp> {
        self.running.keys().next().map(|(end, _)| *end)
    }
}
