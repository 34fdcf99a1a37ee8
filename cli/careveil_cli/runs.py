"""A study's runs: the cloud offers and follows them, and each site decides on them and accounts for them."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

import careveil_edge
from careveil.errors import UnavailableError
from careveil_cli.results import show_results
from careveil_cli.terminal import (
    NEW_FILE,
    STUDY_FILE,
    cell,
    cloud_argument,
    directory_argument,
    json_option,
    operator,
    print_json,
    print_records,
    print_table,
    progress,
    say,
)

if TYPE_CHECKING:
    from careveil.contracts.cloud import RunStatus
    from careveil.remote.connection import CloudConnection
    from careveil_edge import Edge, Review


_SECONDS = click.FloatRange(0, 31 * 86400)


@click.command()
@cloud_argument
@click.argument("study_file", metavar="STUDY", type=STUDY_FILE)
@click.option("--site", "sites", multiple=True, help="Offer it to this site; repeatable.  [default: all]")
@click.option("--count", is_flag=True, help="Only count its patients, events and missing values, at epsilon 0.25.")
@click.option(
    "--validate", metavar="MODEL", help="Train nothing, and validate this file, or NAME[/VERSION] of the cloud."
)
@click.option("--from-current", is_flag=True, help="Start from the study's current model.")
@click.option("--no-promote", is_flag=True, help="Leave the new model unused until `careveil cloud promote`.")
@click.option("--gather-seconds", type=_SECONDS, help="How long to wait for every site's decision.  [default: a day]")
@click.option(
    "--round-seconds", type=click.FloatRange(0.1, _SECONDS.max), help="A site's time to answer.  [default: 120]"
)
@click.option(
    "--patience-seconds", type=_SECONDS, help="How long to wait for a site that is needed.  [default: an hour]"
)
@click.option("--follow", is_flag=True, help="Show its progress until it ends.")
@json_option
def cloud_submit(
    cloud: "CloudConnection",
    study_file: Path,
    sites: tuple[str, ...],
    count: bool,
    validate: str | None,
    from_current: bool,
    no_promote: bool,
    follow: bool,
    as_json: bool,
    **timing: float | None,
) -> None:
    """Offer a run of STUDY to the sites, and print its id. It starts when they have approved."""
    if count and validate:
        raise click.UsageError("--count and --validate are two runs; submit one at a time")
    submit = cloud.count if count else cloud.submit
    run = submit(
        study_file, sites=sites, from_current=from_current, validate=validate, promote=not no_promote, **timing
    ).status
    if follow:
        _show_run(cloud, run.run, follow=True, as_json=as_json)
    elif as_json:
        print_json(run)
    else:
        click.echo(run.run)
        say(f"Each site's admin can now run `careveil site approve DIR {run.study}`.")


@click.command()
@cloud_argument
@click.argument("run", required=False)
@click.option("--follow", is_flag=True, help="Follow RUN, or the newest, to its end. Fails unless it finishes.")
@json_option
def cloud_status(cloud: "CloudConnection", run: str | None, follow: bool, as_json: bool) -> None:
    """List the runs, or show RUN.

    RUN is a run's id, or a study's name for its newest run.
    """
    runs = [] if run else cloud.list_runs()
    if run or (follow and runs):
        _show_run(cloud, run or runs[0].run, follow=follow, as_json=as_json)
    else:
        rows = [(r.run, r.study, r.state, r.round, r.model_version, r.submitted, r.reason) for r in runs]
        print_records(as_json, runs, ["run", "study", "state", "round", "model", "submitted", "reason"], rows)


@click.command()
@cloud_argument
@click.argument("run")
def cloud_start(cloud: "CloudConnection", run: str) -> None:
    """Stop waiting for sites that have not decided on RUN. It starts as soon as enough have accepted."""
    now = cloud.run(run).start().status
    say(f"Run {now.run} is {now.state}.")


@click.command()
@cloud_argument
@click.argument("run")
def cloud_cancel(cloud: "CloudConnection", run: str) -> None:
    """End RUN without a model. What the sites have charged for it stays charged."""
    now = cloud.run(run).cancel().status
    say(f"Run {now.run} is {now.state}.")


@click.command()
@cloud_argument
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--out", metavar="HTML", type=NEW_FILE, required=True, help="The file to write.")
def cloud_report(cloud: "CloudConnection", runs: tuple[str, ...], out: Path) -> None:
    """Write what finished runs released, as one HTML file.

    RUN is a run's id, or a study's name for its newest run.
    """
    say(f"Wrote {cloud.report(runs, out)}")


def _show_run(cloud: "CloudConnection", run_or_study: str, *, follow: bool, as_json: bool) -> None:
    """When following, events are shown as they happen, and the command fails unless the run finishes."""
    run = _follow(cloud, run_or_study) if follow else cloud.run(run_or_study).status
    if as_json:
        print_json(run)
    else:
        privacy = "no differential privacy" if run.epsilon is None else f"epsilon {run.epsilon:.3g}"
        click.echo(f"Run {run.run} of {run.study} ({privacy}): {run.where}")
        click.echo("Sites: " + ", ".join(f"{site} ({standing})" for site, standing in run.sites.items()))
        for event in [] if follow else run.events:
            click.echo(f"{cell(event.time)}  {cell(event.text)}")
        show_results(run.results or {}, statistics=True)
    if follow and run.state != "finished":
        raise click.ClickException(f"the run {'failed:' if run.state == 'failed' else 'was cancelled'} {run.reason}")


def _follow(cloud: "CloudConnection", run_or_study: str) -> "RunStatus":
    shown = 0
    with progress() as bar:
        task = bar.add_task("")
        for run in cloud.run(run_or_study).changes():
            for event in run.events[shown:]:
                say(f"{cell(event.time)}  {cell(event.text)}")
            shown = len(run.events)
            bar.update(task, description=run.where, completed=run.round, total=run.rounds)
    return run


@click.command()
@directory_argument
@click.argument("study", required=False)
@click.option(
    "--runs",
    type=click.IntRange(1, 1000),
    default=1,
    show_default=True,
    help="The allowance: how many runs of the study may use each patient, this one included.",
)
@click.option("--yes", is_flag=True, help="Approve without asking.")
@json_option
def site_approve(directory: Path, study: str | None, runs: int, yes: bool, as_json: bool) -> None:
    """Review a study that waits, and approve it.

    It shows what STUDY (its name, or a run's id) would use and cost, then asks. Without STUDY, show every run that
    waits, and approve none.
    """
    if yes and not study:
        raise click.UsageError("--yes needs the STUDY to approve")
    edge = careveil_edge.Edge(directory)
    _sync_if_possible(edge)
    with edge.database.read() as connection:
        policy = careveil_edge.read_policy(connection)
        shown = [careveil_edge.find(connection, study)] if study else careveil_edge.waiting(connection)
    if study:
        careveil_edge.check_approvable(edge, shown[0], policy)
    reviews = [careveil_edge.review(edge, offered, operator()) for offered in shown]
    if as_json:
        print_json(reviews[0] if study else reviews)
    else:
        for each in reviews:
            _show_review(each)
    if not study:
        say("Approve one with `careveil site approve DIR STUDY`." if shown else "No run waits for approval.")
        return
    covered = "this run alone" if runs == 1 else f"{runs} runs of this very study among these keys"
    if yes or click.confirm(f"Approve {shown[0].name}, with an allowance of {covered}?", abort=True, err=True):
        careveil_edge.approve(edge, shown[0].run, operator(), runs)
        say(f"Approved {shown[0].name}, with an allowance of {covered}.")
        _sync_if_possible(edge)


def _show_review(review: "Review") -> None:
    study = review.study
    for line in (f"Study {study.name}, run {review.run}, from {review.submitted_by}", study.title, study.description):
        if line:
            click.echo(cell(line))
    click.echo(f"\n{review.guarantee}")
    click.echo(
        f"At most {review.rounds} {study.privacy.aggregation} sums, each of {review.least_sites} sites or more, of "
        f"which {study.privacy.colluders} may collude with the cloud. {study.audience}"
    )
    if study.cohort.include:
        click.echo(cell(f"It includes patients for whom {'; '.join(study.criteria_in_words)}."))
    if review.eligible is not None:
        left_out = f"; {review.exhausted:,} have too little budget and are left out" if review.exhausted else ""
        click.echo(f"{review.eligible:,} patients here are eligible{left_out}.")
    if price := review.price:
        afterwards = "unbounded" if price.afterwards is None else f"{price.afterwards:.3g}"
        click.echo(
            f"At delta {price.delta:g}, a patient may spend epsilon {price.limit:g}. The most that one has spent is "
            f"{price.spent:.3g}, and would be {afterwards} afterwards."
        )
    click.echo()
    missing = {name: f"{share:.0%}" for name, share in review.missing.items()}
    features = [
        (name, *careveil_edge.described(study, name, each), missing.get(name)) for name, each in study.features.items()
    ]
    if study.genome:
        click.echo(study.genome.description)
    else:
        print_table(["feature", "from", "values", "missing here"], features)
    click.echo()
    print_table(
        ["target", "from", "values"],
        [(name, *careveil_edge.described(study, name, each)) for name, each in study.targets.items()],
    )
    click.echo()
    marks = dict.fromkeys(review.unseen_keys, "new") | dict.fromkeys(review.changed_keys, "CHANGED")
    keys = [(site, key, marks.get(site, "")) for site, key in review.fingerprints.items()]
    print_table(["other site", "key: check it with that site's admin", ""], keys)
    for warning in review.warnings:
        click.echo(f"Warning: {cell(warning)}")
    click.echo()


@click.command()
@directory_argument
@click.argument("study")
def site_decline(directory: Path, study: str) -> None:
    """Refuse or leave a run, and withdraw its study's approval.

    STUDY is its name, or a run's id.
    """
    edge = careveil_edge.Edge(directory)
    _sync_if_possible(edge)
    with edge.database.read() as connection:
        offered = careveil_edge.find(connection, study)
    if offered.is_open:
        careveil_edge.decline(edge, offered.run, operator())
        say("The site releases nothing more for it. What it has charged stays charged.")
        _sync_if_possible(edge)
    else:
        careveil_edge.withdraw_approval(edge, offered, operator())
        say(f"The site's part in run {offered.run} is over, and stays as it was. Later runs wait for your approval.")


@click.command()
@directory_argument
@click.option("--approve-epsilon", type=float, help="Private studies up to this need no admin. 0: all need one.")
@click.option("--approve-delta", type=float, help="The same for delta.")
@click.option("--study-runs", type=int, help="The policy accepts no run of a study that has had this many.")
@click.option("--total-epsilon", type=float, help="The most that all runs which it accepts may cost a patient.")
@click.option("--approve-work", type=float, help="The most work in a run that it accepts: millions of steps x weights.")
@click.option("--colluders", type=int, help="Decline studies that allow for fewer colluding sites.")
@click.option("--min-sites", type=int, help="Decline studies that would go on with fewer sites.")
@click.option("--limit-epsilon", type=float, help="The most that all private runs together may cost a patient.")
@click.option("--limit-delta", type=float, help="The delta at which that is measured.")
@click.option("--consent", type=click.Choice(["opt-out", "opt-in"]), help="opt-in trains only on those who permit it.")
@click.option("--train/--no-train", default=None, help="--no-train declines every run; the site still gets models.")
@json_option
def site_policy(directory: Path, as_json: bool, **given: float | str | None) -> None:
    """Show the site's standing policy, or change it."""
    edge = careveil_edge.Edge(directory)
    if given["consent"] == "opt-in":
        careveil_edge.require_opt_in(edge, operator())
        del given["consent"]
    if changes := {name: value for name, value in given.items() if value is not None}:
        careveil_edge.change_policy(edge, operator(), **changes)
        with suppress(careveil_edge.NotJoinedError):
            _sync_if_possible(edge)
    with edge.database.read() as connection:
        policy = careveil_edge.read_policy(connection)
    policy = policy.model_copy(update={"total_epsilon": policy.total})
    rows = [(name.replace("_", "-"), value) for name, value in policy if name != "version"]
    print_records(as_json, policy, ["setting", "value"], rows)


@click.command()
@directory_argument
@click.argument("site", required=False)
@click.argument("fingerprint", required=False)
@json_option
def site_trust(directory: Path, site: str | None, fingerprint: str | None, as_json: bool) -> None:
    """Trust another site's key, or list the trusted keys.

    The standing policy accepts runs only among trusted keys. Get FINGERPRINT from SITE's own admin, to whom
    `site status` shows it. Approving a study also trusts its keys.
    """
    if site and not fingerprint:
        raise click.UsageError("give the FINGERPRINT of the site's key after its name")
    edge = careveil_edge.Edge(directory)
    if site and fingerprint:
        careveil_edge.trust_key(edge, site, fingerprint, operator())
        with suppress(careveil_edge.NotJoinedError):
            _sync_if_possible(edge)
    with edge.database.read() as connection:
        trusted = careveil_edge.trusted_keys(connection)
    print_records(as_json, trusted, ["site", "fingerprint"], list(trusted.items()))


@click.command()
@directory_argument
@click.argument("study")
@click.option("--refit", is_flag=True, help="Fit on everyone again, which charges everyone again.")
def site_retrain(directory: Path, study: str, refit: bool) -> None:
    """Update the model of STUDY with its unused patients.

    Only they pay. It refits on everyone instead if the cohort has grown enough and the allowance has room. It prints
    the run's id.
    """
    edge = careveil_edge.Edge(directory)
    run = careveil_edge.ask_for_run(edge, study, operator(), refit=refit)
    with edge.database.read() as connection:
        is_update = careveil_edge.find(connection, run).offer.update
    click.echo(run)
    say(
        "This is an update: only patients whom the study has not used pay for it."
        if is_update
        else "This is a refit, which every patient pays for. It waits for the admin wherever the allowance is used up."
    )


def _sync_if_possible(edge: "Edge") -> None:
    """Exchange offers and decisions with the cloud now. If it is down, the site's worker does so later."""
    try:
        careveil_edge.sync_offers(edge)
    except UnavailableError as error:
        say(f"Warning: {error}. The site's worker will catch up when it does.")


@click.command()
@directory_argument
@json_option
def site_runs(directory: Path, as_json: bool) -> None:
    """List the runs that the site was offered.

    Their problems and exact figures are shown here, and stay at the site.
    """
    with careveil_edge.Edge(directory).database.read() as connection:
        runs = careveil_edge.list_runs(connection)
    if as_json:
        print_json(runs)
        return
    rows = [(r.run, r.study, r.state, r.round, r.decision, r.decided_by, r.reason) for r in runs]
    print_table(["run", "study", "state", "round", "decision", "by", "reason"], rows)
    # Oldest first, so that each study is left with its newest run.
    for run in {run.study: run for run in reversed(runs) if run.charge}.values():
        click.echo(f"\nRun {run.run} of {run.study} at this site:")
        for warning in run.warnings:
            click.echo(f"Warning: {cell(warning)}")
        figures = {name: found for name, found in (run.figures or {}).items() if found["rows"]}
        show_results({"targets": run.targets, "validation": figures})


@click.command()
@directory_argument
@json_option
def site_ledger(directory: Path, as_json: bool) -> None:
    """Show runs' costs, patients' spending and allowances."""
    with careveil_edge.Edge(directory).database.read() as connection:
        policy = careveil_edge.read_policy(connection)
        limit, allowances = policy.limit, careveil_edge.allowances(connection)
        by_policy = careveil_edge.policy_spending(connection, policy)
        charges, spending = careveil_edge.list_charges(connection), careveil_edge.spending_of_all(connection, limit)
    if as_json:
        amounts = [{**vars(amount), "patients": patients} for amount, patients in spending]
        allowed = {"allowances": allowances, "policy": {"allowed": policy.total, "used": by_policy}}
        print_json({"limit": limit, "charges": charges, "spending": amounts} | allowed)
        return
    rows = []
    for c in charges:
        cost, charged = (c.epsilon or "unbounded", c.epsilon and c.delta), "all" if c.patients is None else c.patients
        rows.append((c.time, c.run, c.study, *cost, charged, c.left_out))
    print_table(["charged", "run", "study", "epsilon", "delta", "patients", "left out"], rows)
    click.echo(f"\nSpent by each patient, of at most epsilon {limit.epsilon:g} at delta {limit.delta:g}:")
    print_table(
        ["patients", "epsilon"],
        [
            (patients, f"unbounded ({amount.epsilon:.3g} in private runs)" if amount.unbounded else amount.epsilon)
            for amount, patients in spending
        ],
    )
    click.echo(f"\nThe policy has used epsilon {by_policy:.3g} of its {policy.total:g}. Admins have allowed:")
    granted = [(a.study, a.admin, a.runs, a.used, a.epsilon or "unbounded") for a in allowances]
    print_table(["study", "by", "runs", "used", "epsilon"], granted)


@click.command()
@directory_argument
@click.option("--study", help="Only this study's.")
@click.option("--kind", type=click.Choice(["contribution", "ciphertext", "control"]), help="Only this kind.")
@click.option("--last", type=click.IntRange(1, 10**9), help="Only this many of the newest.")
@json_option
def site_sent(directory: Path, study: str | None, kind: str | None, last: int | None, as_json: bool) -> None:
    """List every message that has left the site, newest first.

    A contribution's epsilon is that of its whole run.
    """
    with careveil_edge.Edge(directory).database.read() as connection:
        messages = careveil_edge.list_sent(connection, study=study, kind=kind, limit=last)
    if as_json:
        print_json(messages)
    else:
        rows = [(m.first, m.kind, m.study, m.size, m.epsilon, m.times, m.sha256[:16], m.route) for m in messages]
        print_table(["first sent", "kind", "study", "bytes", "epsilon", "times", "sha256", "route"], rows)
