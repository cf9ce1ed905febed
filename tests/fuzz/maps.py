"""A small map with one of everything that the OpenDRIVE reader knows."""

from support.opendrive import (
    crossroads,
    cubic,
    document,
    geometry,
    lane,
    link,
    road,
    road_type,
    section,
    signal,
    signals,
)


def sampler():
    mark, limit = '<roadMark sOffset="0" type="solid"/>', '<speed sOffset="10" max="30" unit="km/h"/>'
    closed = '<access sOffset="12" rule="allow"><restriction type="bus"/></access><rule sOffset="0" value="x"/>'
    sidewalks = lane(3, 2, "sidewalk", 3, 3), lane(-3, cubic("border", 9), "sidewalk", -3, -3)
    through = [lane(id, before=id, after=id, extra=mark + limit) for id in (1, -1)]
    taper = lane(-2, cubic("width", 3.5, 0, -0.0117, 0.00026), before=-2)
    plan = (
        geometry(30, at=300j),
        geometry(15, '<spiral curvStart="0" curvEnd="0.001"/>', at=30 + 300j, s=30),
        geometry(15, '<poly3 a="0" b="0" c="0.0001" d="0"/>', at=45 + 300j, s=45),
    )
    corners = "".join(f'<cornerLocal u="{u}" v="{v}"/>' for u, v in ((-7, -2), (7, -2), (7, 2), (-7, 2)))
    street = road(
        "1",
        60,
        cubic("laneOffset", 0.1)
        + section(*through, lane(-2, after=-2, extra=closed), *sidewalks)
        + section(*through, taper, *sidewalks, s=30),
        "".join(plan),
        link("successor", "2", "start"),
        extra=road_type("town", 50)
        + f"<elevationProfile>{cubic('elevation', 0, 0.001)}</elevationProfile>"
        + signals(signal(7, 274, 5, extra='value="40" unit="km/h"'), signal(8, 1000001, 20))
        + '<objects><object id="1" type="crosswalk" s="24" t="0" hdg="1.57" length="14" width="4">'
        + f"<outline>{corners}</outline></object>"
        + '<object id="2" name="Speed_30" s="40" t="5" hdg="3.14"/><object id="3" name="Stencil_STOP" s="55" t="-2"/>'
        + '<object id="4" type="barrier" s="9" t="2"><repeat s="9" tStart="2"/></object></objects>',
    )
    curve = '<paramPoly3 aU="0" bU="60" cU="0" dU="0" aV="0" bV="0" cV="3" dV="-1" pRange="normalized"/>'
    named = signals(
        '<signal id="10" s="5" t="-5"><semantics><speed type="zone" value="20" unit="mph"/></semantics></signal>',
        signal(11, "speed", 1, extra='subtype="max" value="30"'),
        signal(12, "DE:306;274-58", 30),
        signal(13, -1, 40, extra='dynamic="yes"'),
    )
    back = link("predecessor", "1", "end")
    onward = road("2", 60, section(*through, *sidewalks), links=back, extra=named, shape=curve, at=60 + 300j)
    lights = {arm: signals(signal(arm, 1000001, 98)) for arm in "WE"}
    sign = '<signal id="9" type="206" s="97" t="-5" orientation="+"><validity fromLane="-1" toLane="-1"/></signal>'
    reference = '<signalReference id="W" s="90" t="0" orientation="-"/>'
    rules = '<priority high="WE" low="SE"/><controller id="c" sequence="1"/>'
    junction = crossroads("WSE", on_arm=lights | {"S": signals(sign, reference)}, in_junction=rules)
    return document(street, onward, *junction, '<controller id="c"><control signalId="W"/></controller>')
