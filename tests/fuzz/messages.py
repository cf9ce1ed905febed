"""The readers of what another program says: models, `exec:` stacks and CARLA's clients. All are played in process."""

import json
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from fuzz.files import assert_json
from fuzz.mutations import BYTE_SHARE, damaged, damaged_bytes, damaged_tree
from hdsim.routes.select import select_routes
from hdsim.stack.errors import StackError
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_drivers.llm.interface import Message, PlainTextForm, Prompt, Request
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.openai_client import read_completion
from hdsim_drivers.styles.from_text import chat
from hdsim_drivers.styles.style import read_style
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.user_stack import close_stack
from support.episodes import run_and_save, write_findings
from support.models import ScriptedClient, completion

READERS = {}
SENSORS = ("imu", "gnss", "collision")
QUESTION, OPTIONS = [Message("user", "The light is red. Answer go or wait.")], ("go", "wait")


def reader(count):
    return lambda opened: READERS.setdefault(opened.__name__, (count, contextmanager(opened)))


def maybe_damaged(random, content, suffix):
    return damaged(random, content, suffix) if random else content


def assert_probabilities(found):
    assert found is None or (set(found) == set(OPTIONS) and abs(sum(found.values()) - 1) < 1e-6), found
    assert all(0 <= each <= 1 for each in (found or {}).values()), found


@reader(300)
def model_responses():
    others = [{"token": "go", "logprob": -2.0}, {"token": "wait", "logprob": -0.2}]
    tokens = [{"token": '{"answer": "', "logprob": 0.0}, others[1] | {"top_logprobs": others}]
    sound = json.dumps(completion('{"answer": "wait"}', logprobs=tokens)).encode()

    def attempt(random):
        body = maybe_damaged(random, sound, ".json").decode(errors="replace")
        try:
            found = read_completion(body, Prompt(tuple(QUESTION), options=OPTIONS))
        except ValueError:
            return False
        assert_probabilities(found.probabilities)
        assert_json([found.text, found.token_logprobs])
        return True

    yield attempt


@reader(40)
def model_replies():
    style, samples = read_style(Path("style.json")), [(Request(QUESTION, options=OPTIONS), ".json", '{"answer": "go"}')]
    for stage in (chat.PROSE, chat.STATEMENTS, chat.PROGRAM):
        request = Request(QUESTION, stage.form, words=PlainTextForm(stage.form.read, ""))
        samples += [(request, suffix, stage.written(style, suffix == ".json")) for suffix in (".json", ".txt")]

    def attempt(random):
        request, suffix, sound = random.choice(samples) if random else samples[-1]
        text = maybe_damaged(random, sound.encode(), suffix).decode(errors="replace")
        model = LanguageModel("scripted", ScriptedClient(lambda prompt: text))
        [reply] = model.attempt([request])
        assert_json([model.record, reply.value if reply.error or request.options else reply.value.model_dump()])
        return reply.error is None

    yield attempt


@reader(200)
def reply_cache():
    [path] = Path("replies").glob("*/*.json")
    sound = json.dumps(
        json.loads(path.read_text()) | {"probabilities": {"go": 0.2, "wait": 0.8}, "token_logprobs": [-0.2]}
    )

    def attempt(random):
        path.write_bytes(maybe_damaged(random, sound.encode(), ".json"))
        model = LanguageModel("scripted", ScriptedClient(lambda prompt: "wait"), cache=ReplyCache(Path("replies")))
        [reply] = model.ask([Request(QUESTION, options=OPTIONS)])
        assert reply.value in OPTIONS and min(reply.calls, reply.prompt_tokens, reply.completion_tokens) >= 0
        assert_probabilities(reply.probabilities)
        assert_json(model.record)
        return reply.cached

    yield attempt


PLAN = {"t": [0, 1, 2], "x": [-60, -55, -45], "y": [-1.75] * 3, "heading": [0, 0, 0], "speed": [2, 7, 10]}


class CannedProgram:
    """In the place of the pipes to a program. Its answer at the second tick is damaged."""

    idle, random = True, None
    ANSWERS = (
        {"type": "control", "accel": 1.0, "steer": 0.0, "indicator": "left", "reverse": False, "features": [1.0, None]},
        {"type": "trajectory", **PLAN, "indicator": None, "features": [1.0, 2.0]},
        {"type": "error", "message": "It failed."},
    )

    def ask(self, line, timeout, during):
        request = json.loads(line)
        if request["type"] != "step":
            return json.dumps({"type": "hello" if during == "hello" else "ready", "protocol": 1, "map": False}).encode()
        random = self.random if request["tick"] == 1 else None
        answer = random.choices(self.ANSWERS, (4, 6, 1))[0] if random else self.ANSWERS[1]
        return maybe_damaged(random, json.dumps(answer | {"tick": request["tick"]}).encode(), ".json")

    def fault(self, what):
        return StackError(f"The program {what}")

    def forget_stderr(self):
        pass

    def close(self, grace, farewell):
        pass


@reader(20)
def exec_replies():
    program, settings = (
        CannedProgram(),
        EpisodeSettings(map="crossroads.xodr", stack="exec:cat", vehicles=1, duration=0.4),
    )
    settings = settings.model_copy(update={"ego": settings.ego.model_copy(update={"delay": 0.1})})
    [(_, route)] = select_routes(settings.map, "routes.xml", "auto", 0)

    def attempt(random):
        program.random = random
        summary = run_and_save(EpisodeSpec(settings, route), Path("driven"))
        assert_json(summary)
        write_findings(SavedEpisode("driven"))
        return summary["status"] != "stack_error"

    with patch("hdsim.stack.program.Channel", lambda command: program):
        yield attempt
        close_stack()


def _calls(car, walker, light, physics):
    here, ahead = [[-60.0, 1.75, 0.5], [0.0, 0.0, 0.0]], [3.0, 0.0, 0.0]
    pedals, attributes = [0.5, 0.1, 0.0, False, False, False, 1], [["sensor_tick", 2, "0.1"], ["noise_seed", 1, "3"]]
    spawn = [[1, "vehicle.audi.a2", [["role_name", 3, "hero"]]], [[40.0, 1.75, 0.5], [0.0, 0.0, 0.0]]]
    settings = [True, False, [True, 0.05], True, 0.01, 10, 0.0, True, 3000.0, 2000.0, True]
    batch = [[[0, [*spawn, [False], 0, "", [[[2, [0, pedals]]]]]]], [[6, [car, here]]], [[18, [car, 16]]]]
    return [
        ("spawn_actor", *spawn),
        *(("spawn_actor_with_parent", [1, f"sensor.other.{each}", attributes], here, car, 0, "") for each in SENSORS),
        ("apply_batch", batch, True),
        ("apply_control_to_vehicle", car, pedals),
        ("apply_ackermann_control_to_vehicle", car, [0.1, 0.5, 8.0, 1.0, 0.0]),
        ("apply_control_to_walker", walker, [[1.0, 0.0, 0.0], 1.4, True]),
        ("apply_physics_control", car, physics),
        ("set_walker_state", walker, here, 1.0),
        ("set_actor_transform", car, here),
        *((name, car, ahead) for name in ("set_actor_location", "set_actor_target_velocity", "add_actor_impulse")),
        *((name, car, ahead) for name in ("add_actor_force", "enable_actor_constant_velocity")),
        ("set_actor_target_angular_velocity", car, [0.0, 0.0, 9.0]),
        *((f"set_actor_{name}", car, False) for name in ("simulate_physics", "enable_gravity", "collisions")),
        *((name, car) for name in ("destroy_actor", "get_physics_control", "get_actor_bounding_box")),
        ("get_actors_by_id", [car, light]),
        ("get_wheel_steer_angle", car, 0),
        ("set_vehicle_light_state", car, [16]),
        ("set_episode_settings", settings),
        ("set_weather_parameters", [1.0] * 14),
        ("project_point", here[0], [0.0, 0.0, -1.0], 10.0),
        ("set_traffic_light_state", light, 2),
        *((f"set_traffic_light_{colour}_time", light, 1.0) for colour in ("green", "yellow", "red")),
        ("freeze_traffic_light", light, True),
        *((name, light) for name in ("reset_traffic_light_group", "get_group_traffic_lights", "get_sensor_token")),
        ("add_traffic_manager_running", ["127.0.0.1", 8000]),
        ("copy_opendrive_to_file", "<OpenDRIVE/>", []),
        ("load_new_episode", "crossroads", True, 0),
    ]


@reader(40)
def carla_messages():
    import msgpack

    from hdsim_carla.server import protocol
    from hdsim_carla.server.api import open_server
    from hdsim_carla.server.calls import answer, perform

    def attempt(server, random):
        server.load(server.maps.first)
        car, walker = (
            perform(server, "spawn_actor", ((1, name, ()), ((x, 1.75, 1.0), (0.0, 0.0, 0.0))))[0]
            for name, x in (("vehicle.audi.a2", -30.0), ("walker.pedestrian.0001", -26.0))
        )
        light = next(actor.id for actor in server.world.actors.values() if actor.head is not None)
        physics = json.loads(json.dumps(perform(server, "get_physics_control", (car,))))
        calls, taken = _calls(car, walker, light, physics), True
        for turn, (name, *args) in enumerate(random.choices(calls, k=4) if random else calls[:-2]):
            is_damaged = random and turn in (1, 2)
            by_byte = is_damaged and random.random() < BYTE_SHARE
            args = damaged_tree(random, args) if is_damaged and not by_byte else args
            message = [0, 1, name, [[False], *args] if isinstance(args, list) else args]
            sent = msgpack.packb(message, unicode_errors="surrogatepass", default=lambda too_large: 2**64 - 1)
            (incoming := protocol.RequestReader()).feed(damaged_bytes(random, sent) if by_byte else sent)
            try:
                request = incoming.take()
            except protocol.ProtocolError:
                request = None
            reply = answer(server, request) if request else b""
            assert b"internal error" not in reply, reply
            taken &= turn != 1 or (bool(request) and f"{name}:".encode() not in reply)
            for _ in range(2):
                server.tick()
            for actor in server.world.actors.values():
                state = server.world.state_of(actor).item()[2:17] if actor.slot is not None else actor.transform
                assert np.isfinite(state).all(), f"after {name} {args}, {actor.type} is at {state}"
        return taken or random is None

    with open_server(map="crossroads.xodr", port=0, vehicles=2) as server:
        server.network.has_subscribers = lambda stream: True  # so that sensors are read
        yield partial(attempt, server)
