"""Who may call each route."""

import re
from fnmatch import fnmatchcase

from careveil.roles import Role

ANYONE, SITE, INVITED = "anyone", "enrolled-site", "invited-site"
EVERY_SERVICE = {"GET /healthz|/readyz|/metrics|/openapi.json|/static/*": ANYONE}
AUDIT = {"POST /api/v1/audit/*": "site-admin privacy-officer"}
# The first line that matches counts.
WHO_MAY_CALL = {
    "gateway": {
        "GET /fhir/metadata|/cds-services": ANYONE,
        "GET /fhir/*": "record-system clinician",
        "POST /fhir/*/_search|/cds-services/*|/api/v1/analytics": "record-system clinician",
        "POST /api/v1/tumour-type": "record-system clinician",
        "* /fhir|/fhir/*|/api/v1/intake": "record-system",
        "POST /api/v1/write-back": "gateway",
        "POST /api/v1/identities/*": "clinician",
        "POST /api/v1/patients/opt-*": "privacy-officer clinician record-system",
        "POST /api/v1/patients/export|/api/v1/patients/erase": "privacy-officer",
        "POST /api/v1/patients/pseudonyms": "privacy-officer",
        "* /api/v1/questionnaires*": "clinician",
        "GET /api/v1/rejects|/api/v1/sources*": "site-admin privacy-officer",
        "POST /api/v1/sources/*": "site-admin",
        **AUDIT,
    },
    "edge": {
        "* /api/v1/user*": " ".join(Role),
        "* /api/v1/facts|/api/v1/facts/counts|/api/v1/tables*|/api/v1/patients/*/export": "gateway",
        "DELETE /api/v1/patients/<pseudonym>": "gateway",
        "GET /api/v1/patients/*/death": "gateway",
        "GET /api/v1/patients/*/predictions": "clinician gateway",
        "POST /api/v1/genomes*": "gateway",
        "* /api/v1/recovery/*": "gateway",
        "POST /api/v1/patients/*/tumour-type": "clinician gateway",
        "* /api/v1/patients/*|/api/v1/encrypted-predictions": "clinician",
        "GET /api/v1/emergency-accesses": "privacy-officer",
        "GET /api/v1/population": "clinician researcher",
        "GET /api/v1/models*": "clinician researcher site-admin privacy-officer",
        "GET /api/v1/site/*": "site-admin privacy-officer",
        "POST /api/v1/site/*": "site-admin",
        "DELETE /api/v1/site/stores/*": "site-admin",
        **AUDIT,
    },
    "dashboard": {
        "* /sign-in*|/sign-out|/signed-out|/bootstrap/static/*": ANYONE,
        "* /search|/patients/*": "clinician",
        "GET /population": "clinician researcher",
        "GET /|/models*": "clinician researcher site-admin privacy-officer",
        "POST /site/runs/*|/site/models/*|/site/tokens/*|/site/data-quality/*": "site-admin",
        "* /site/looks|/site/emergencies": "privacy-officer",
        "* /site*": "site-admin privacy-officer",
    },
    "cloud": {
        "POST /api/v1/enrolment": INVITED,
        "* /api/v1/enrolment|/api/v1/succession|/api/v1/news|/api/v1/offers*|/api/v1/releases/*": SITE,
        "* /api/v1/circuits/*|/api/v1/keys*|/api/v1/jobs/*|/api/v1/stores*|/api/v1/anchor": SITE,
        "* /api/v1/sites|/api/v1/runs*|/api/v1/models*|/api/v1/hosted/*": "researcher",
        "* /sign-in*|/sign-out|/signed-out|/bootstrap/static/*": ANYONE,
        "GET /|/runs/*|/sites|/models*": "researcher",
    },
}


def allowed_by_table(section, method, rule):
    for line, callers in (EVERY_SERVICE | WHO_MAY_CALL[section]).items():
        methods, patterns = line.split()
        if methods in ("*", method) and any(fnmatchcase(rule, pattern) for pattern in patterns.split("|")):
            return set(callers.split())
    return {"no line in the table"}


def routes(app):
    """Each method and rule, with a path that reaches it."""

    def example(variable):
        choice = re.match(r"any\(\s*['\"]?([\w-]+)", variable[1])
        return choice[1] if choice else "1" if variable[1].startswith("int") else "x"

    for rule in app.url_map.iter_rules():
        path = re.sub(r"<([^>]+)>", example, rule.rule)
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"}):
            assert app.url_map.bind("").match(path, method)[0] == rule.endpoint, rule
            yield method, rule.rule, path
