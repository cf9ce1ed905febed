# docs/installing.md explains these. Each job writes to results/ in the mounted folder.
#
#   docker compose up                       stress the built-in stack on the embedded engine
#   docker compose run --rm hdsim-carla     the same in CARLA, which needs an NVIDIA GPU
#   docker compose run --rm hdsim-llm       with drivers that a language model writes

x-job: &job
  init: true
  volumes:
    - ${HDSIM_FOLDER:-.}:/work
    - cache:/cache

services:
  hdsim:
    <<: *job
    build: .
    command: [stress]

  hdsim-carla:
    <<: *job
    profiles: [carla]
    platform: linux/amd64
    build:
      context: .
      args: {EXTRAS: carla}
    command: [stress, --backend, carla, --host, carla]
    depends_on:
      carla: {condition: service_healthy}

  carla:
    profiles: [carla]
    image: carlasim/carla:0.9.16
    command: [bash, CarlaUE4.sh, -RenderOffScreen, -nosound]
    init: true
    restart: on-failure
    environment:
      NVIDIA_DRIVER_CAPABILITIES: all # rendering needs Vulkan, which the default leaves out
    ports: ["127.0.0.1:2000-2002:2000-2002"] # the server has no login
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
    healthcheck:
      # Port 2000 (07D0) is listening (0A). The image has no client to ask with.
      test: [CMD, grep, -Eqs, ":07D0 0+:0000 0A", /proc/net/tcp, /proc/net/tcp6]
      interval: 5s
      start_period: 3m

  hdsim-llm:
    <<: *job
    profiles: [llm]
    build:
      context: .
      args: {EXTRAS: llm}
    environment:
      OPENAI_BASE_URL: http://llm:11434/v1
      HDSIM_LLM_TIMEOUT: "600" # the model runs on the CPU
    command:
      - stress
      - --llm=openai:${HDSIM_MODEL:-llama3.1}
      - --describe=a courier at the end of a double shift, checking the next address
    depends_on:
      llm-pull: {condition: service_completed_successfully}

  llm:
    profiles: [llm]
    image: &ollama ollama/ollama:0.30.10
    ports: ["127.0.0.1:11434:11434"]
    volumes: ["models:/root/.ollama"]
    healthcheck:
      test: [CMD, ollama, list]
      interval: 5s
      start_period: 1m

  llm-pull:
    profiles: [llm]
    image: *ollama
    environment:
      OLLAMA_HOST: llm:11434
    command: [pull, "${HDSIM_MODEL:-llama3.1}"]
    depends_on:
      llm: {condition: service_healthy}

volumes:
  cache:
  models:
