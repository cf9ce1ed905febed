"""Reads a description of a driver by keywords: its labels, with negation, its intensity, road users and directions."""

import re
import unicodedata

from hdsim_drivers.perception.program import Direction, RoadUser

MILD, STRONG = 0.6, 1.35  # factors on a misperception's size

_BREAK = re.compile(
    r"[.!?]+(?:\s|$)|[,;:()+/]|\s[-–—]+\s|—|\s(?=(?:and|but|yet|while|whilst|although|though|because|who|so|as|after)\s)"
)
_MILD = re.compile(
    r"\b(slight(ly)?|a (little|bit|touch|tad|shade)|somewhat|mild(ly)?|rather|kind of|kinda|sort of|faintly|marginally"
    r"|occasional(ly)?|sometimes|now and (then|again)|at times|once in a while|tipsy|buzzed|tiddly|merry)\b"
)
_STRONG = re.compile(
    r"\b(very|extreme(ly)?|utter(ly)?|total(ly)?|complete(ly)?|absolute(ly)?|severe(ly)?|heavily|wildly|badly|ultra"
    r"|super|incredibly|insanely|seriously|terribly|really|highly|dangerously|constantly|always|never|far too|way too"
    r"|blind drunk|dead (tired|drunk)|paralytic|blackout)\b"
)
_WHO: dict[RoadUser, str] = {
    "motorcycle": r"motor ?(bikes?|cycl\w+)|bikers?|scooters?|mopeds?|two.wheel\w*|(?<!-)bikes",
    "cyclist": r"(?<!motor )(bi)?cycl(es?|ists?)|(?<!motor )(e-|push)?bikes|e-bike|two.wheel\w*",
    "pedestrian": r"pedestrians?|walkers|joggers|on foot|people (crossing|walking)",
    "truck": r"trucks|lorries|hgvs|semis|(large|big|heavy) vehicles",
    "bus": r"buses|coaches|(large|big|heavy) vehicles",
    "van": r"vans",
    "obstacle": r"parked|obstacles?|debris",
}
_WHERE: dict[Direction, str] = {
    "ahead": r"ahead|(cars?|vehicles?|traffic|one) in front",
    "oncoming": r"on-?coming|opposite|the other way|towards (him|her|them|me)",
    "crossing": r"cross(ing)?[ -](traffic|cars|vehicles)|side (roads?|streets?)|junctions?|intersections?",
    "beside": r"beside|alongside|next lane|blind ?spots?",
    "behind": r"(from|cars|vehicles|traffic) behind|mirrors?|blind ?spots?",
}

_NOT = r"(never|not|n't|cannot|fails? to|without( ever)?|forgets? to|rarely|seldom|hardly|barely|no)"
_SEE = r"(see|sees|seeing|notic\w+|spots?|spotting|look\w*|check\w*|us(e|es|ing)|regist\w+|watch\w*)"
_UNSEEN = rf"(\w*{_NOT}( \w+)? {_SEE}|miss(es|ing)?|overlook\w*|ignor\w+|blind to|oblivious (to|of)|unaware of)"
_OTHERS = (
    r"(cycl|bik|bicycl|motor|pedestrian|people|child|scooter|walker|truck|lorr|bus|van|parked|oncoming|obstacle)\w*"
)

# Each pattern must match from the start of a word to the end of one.
_PATTERNS = {
    "aggressive": r"aggress\w+|aggro|reckless\w*|impatien\w+|angry|angrily|furious\w*|rag(e|ing)|hot-?head\w*|pushy"
    r"|hostile|belligerent|bull(y|ies|ying)|maniac|lunatic|menace|daredevil|rude|irritable|short-tempered|cocky"
    r"|overconfident|tailgat\w+|speed(ing|er|y|s)(?! up and)|speed demon|rac(er|ing)|hurry|rush(ing)?|running late"
    r"|cut(s|ting)? (\w+ )?(off|up|in)|honk\w*|barg(es|ing)|floor(s|ing) it|risk-tak\w+|tak(es|ing) risks|thrill\w*"
    r"|show(s|ing)?[ -]off|(lead|heavy)( right)? foot|pedal to the metal|forc(es|ing) (his|her|their) way|no patience",
    "cautious": r"cautious\w*|caution|careful\w*|defensive\w*|nervous\w*|timid\w*|anxious\w*|wary|hesita\w+|prudent"
    r"|fearful|scared|afraid|frightened|terrified|petrified|apprehensive|meek|gentl[ey]|gingerly|risk-averse|learner"
    r"|safe(ty)?|no (risks|chances)|never takes? (a |any )?(risk|chance)s?|granny|slowpoke|dawdl\w+|dither\w*"
    r"|crawl(s|ing)|creep(s|ing) (along|home)|worrier|conservative",
    "drunk": r"drunk\w*|drinking|intoxicat\w+|inebriat\w+|tipsy|tiddly|alcohol(?!-free)|booz\w+|under the influence|dui"
    r"|dwi|wasted|hammered|plastered|smashed|sloshed|sozzled|blotto|legless|tanked|trashed|buzzed|stoned|slurr\w+"
    r"|beers?|pints|lagers?|wine|vodka|whiske?y|bourbon|scotch|gin|rum|tequila|champagne|cocktails|martinis|shots"
    r"|margaritas|drinks|too many|had a few|over the (legal )?limit|pub crawl|bender|happy hour|breathaly[sz]\w+",
    "fatigued": r"fatigue\w*|(over)?tired\w*|exhaust(ed|ion)|sleepy|drowsy|weary|yawn\w*|asleep"
    r"|sleep-deprived|sleepless"
    r"|insomnia\w*|nodding|doz(es|ing)|groggy|knackered|shattered|worn.out|wiped out|drained|jet.?lag\w*|microsleeps?"
    r"|(double|night|graveyard|long|hour) shifts?|all.night(er)?|(stay|keep\w* \w+|barely) awake|awake for|eyelids"
    rf"|\w*{_NOT}( \w+)? (sleep|slept)|hours( of|') sleep|lack of sleep|up since",
    "distracted": r"distract\w+|inattenti\w+|unfocused|multitask\w*|scatterbrain\w*",
    "looks_down": r"text(s|ing)?|(smart|cell)?phones?|mobile|scroll\w+|messag(es|ing)|e-?mails?|typing|instagram|tiktok"
    r"|youtube|snapchat|whatsapp|selfies?|filming|apps?|gps|sat-?nav|navigation|maps?"
    r"|(touch)?screen|tablet|radio|stereo"
    r"|fiddl\w+|eating|sandwich|make-?up|lipstick|shaving|cigarette|reading|checking the (next )?address",
    "looks_away": r"rubberneck\w*|turn(s|ing) (a)?round|reach(es|ing) (for|back)|glovebox|scenery|billboards?"
    r"|sightsee\w+|look(s|ing) (a?round|back)|rummag\w+|back seat",
    "mind_wanders": r"daydream\w*|lost in thought|preoccupied|zon(ed|es|ing) out|autopilot|absent-minded|miles away"
    r"|mind (\w+ ){0,2}wander\w*|hands-free|(phone|conference) call|arguing|chatting|gossiping",
    "blind_spot": rf"({_UNSEEN}|skips)( \w+){{0,3}} (blind ?spots?|mirrors?|behind|shoulder|next lane)",
    "overlooks": rf"{_UNSEEN}( \w+)? {_OTHERS}",
    "tunnel_vision": rf"tunnel vision|peripheral|{_UNSEEN}( \w+){{0,3}} (cross(ing)? \w+|side roads?|left or right)",
    "underrates_speed": r"(misjudg|underestimat|underrat)\w+ (how (fast|quickly)|the speed of)|slower than they",
    "small_gaps": r"(small|tight|tiny) gaps|(misjudg|overestimat)\w+( the)? gaps|pulls? out in front",
    "hesitates": r"overestimat\w+ the speed of|faster than (they|it)|waits? (forever|for (a )?(huge|long|big))",
    "follows_close": r"tailgat\w+|bumper|follow\w*( \w+){0,3} close(ly)?",
    "hangs_back": r"(far|well|long way) (back|behind)|hangs? back|(huge|enormous|big|long|large) (gap|headway)s?",
    "poor_depth": rf"depth perception|(\w*{_NOT} judge|misjudg\w+) distances?",
    "fast": r"speeding|speed demon|too (fast|quickly)|over the speed limit",
    "slow": r"slowly|too slow|slowpoke|crawl(s|ing)|(below|under) the (speed )?limit",
    "uneven_pace": rf"\w*{_NOT} (hold|keep) a (steady|constant) speed|speeds up and slows|(uneven"
    r"|erratic) (speed|pace)",
    "wide_berth": r"wide berth|(wider|bigger) than (it is|they are)",
    "close_pass": r"(pass|overtak)\w+( \w+){1,3} close(ly)?|(narrower|smaller) than (it is|they are)|skims",
    "keeps_left": r"(drift|pull|keep|veer)s?( \w+){0,3} left|hugs the cent(re|er)",
    "keeps_right": r"(drift|pull|keep|veer)s?( \w+){0,3} right|hugs the (kerb|curb)",
    "wanders": rf"swerv\w+|wobbl\w+|meander\w*|side to side|all over the road|\w*{_NOT} (stay|keep) in( \w+)? lane",
    "late_lights": r"(run|jump|beat)\w*( \w+)? (amber|yellow|red|light|signal)s?|amber gambler",
    "early_lights": r"(amber|yellow) as red|(stops|brakes)( \w+)? (for|at|on)( \w+)? (amber|yellow)",
    "misses_signs": rf"colou?r.?blind|{_UNSEEN}( \w+){{0,3}} (signs?|lights|signals)",
    "slow_reactions": r"(slow|sluggish|delayed|poor) (reactions?|reflexes|responses?|to (react"
    r"|respond))|reacts? (late|slowly)",
    "dazzled": r"dazzl\w+|glare|blind(ed|ing)|low sun|sun( is)? in (his|her|their|my) eyes",
    "poor_sight": r"(poor|bad|failing|blurry|blurred) (eyesight|sight|vision)|(short|near).?sighted|cataracts"
    r"|(forgot|lost|without)( \w+)? glasses|(misted|fogged|steamed)( up)?",
    "blackouts": r"sneez\w+|seizures?|black(s|ing) out|faints|coughing",
}  # fmt: skip
_OPPOSITE_WORDS = {
    "aggressive": r"careful|cautious|patient",
    "drunk": r"sober",
    "fatigued": r"rested|awake|alert",
    "distracted": r"attentive|attention|focus(s?ed|ing)?|concentrat\w+|watch\w* (the road|where)"
    r"|looking at the road|eyes on",
}
_KEYWORDS, _OPPOSITES = (
    {label: re.compile(rf"\b(?:{pattern})\b") for label, pattern in patterns.items()}
    for patterns in (_PATTERNS, _OPPOSITE_WORDS)
)
_DENIAL = re.compile(
    r"(\b(not|no|never|neither|nor|without|hardly|zero|nothing|far from|used to|gave up|rules out)|n't)\b"
    r"(?! (stop|help|resist|only|just|puts?|leaves?)\b)"
)
_DENIAL_REACH = 6  # words before a keyword in which a negation applies to it


def plain(text: str) -> str:
    """The text in lower case, with one kind of apostrophe."""
    return unicodedata.normalize("NFKC", text).replace("’", "'").replace("_", " ").lower()


def clauses(text: str) -> list[str]:
    return [part.strip() for part in _BREAK.split(text) if re.search(r"\w", part)]


def intensity(clause: str) -> float:
    return MILD if _MILD.search(plain(clause)) else STRONG if _STRONG.search(plain(clause)) else 1.0


def road_users(text: str) -> tuple[RoadUser, ...]:
    return tuple(kind for kind, words in _WHO.items() if re.search(rf"\b({words})\b", plain(text)))


def directions(text: str) -> tuple[Direction, ...]:
    return tuple(where for where, words in _WHERE.items() if re.search(rf"\b({words})\b", plain(text)))


def _is_denied(clause: str, start: int) -> bool:
    return bool(_DENIAL.search(" ".join(clause[:start].split()[-_DENIAL_REACH:])))


def keyword_labels(clause: str) -> dict[str, bool]:
    """For each label that the clause speaks of, whether it holds."""
    clause, said = plain(clause), dict[str, bool]()
    for patterns, holds_if_denied in ((_OPPOSITES, True), (_KEYWORDS, False)):
        for label, pattern in patterns.items():
            if matches := list(pattern.finditer(clause)):
                holds = any(_is_denied(clause, match.start()) == holds_if_denied for match in matches)
                if holds or not (holds_if_denied and label == "aggressive"):
                    said[label] = holds or said.get(label, False)
    return said


def read_keywords(text: str) -> dict[str, str]:
    """The labels that hold, each with the clause that says so."""
    found: dict[str, str] = {}
    for clause in clauses(text):
        found |= {label: clause for label, holds in keyword_labels(clause).items() if holds and label not in found}
    return found
