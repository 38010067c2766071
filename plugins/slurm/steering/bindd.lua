-- Sends each job to a node where its binding fits. End the site's job_submit.lua with
--
--   local bindd = dofile("/usr/share/bindd/slurm/bindd.lua")
--   bindd.steer({prefer = true})
--
-- This runs under the controller's locks. So it asks Slurm nothing, reads what slurm-survey wrote,
-- and remembers each answer of bindctl.

local settings = {prefer = false, survey = "/var/lib/bindd-slurm/survey", bindctl = "@bindir@/bindctl"}

local here = debug.getinfo(1, "S").source:match("^@(.*/)")
local sizing = dofile(here .. "sizing.lua")
local usable_nodes = dofile(here .. "usable_nodes.lua")

local MEMORY_SECONDS = 60
local MOST_SLOTS = 65536

local function given(number, unset)
  return number and number > 0 and number < unset and number or nil
end

local function text_of(text)
  return text ~= "" and text or nil
end

-- The kinds of node in each partition. A kind that is empty has never been published.
local function read_survey()
  local survey = {rungs = {}, kinds = {}}
  local file = io.open(settings.survey)
  if not file then return survey end
  for line in file:lines() do
    local word, rest = line:match("^(%S+) (.*)")
    if word == "rungs" then
      for rung in rest:gmatch("%d+") do table.insert(survey.rungs, tonumber(rung)) end
    elseif word == "kind" then
      local partition, kind = rest:match("%S+"), {name = rest:match("^%S+ (%w+) ")}
      for measure, count, cpus in rest:gmatch(" ([%w_]+)=(%d+)x(%d+)") do
        kind[measure] = {count = tonumber(count), cpus = tonumber(cpus)}
      end
      survey.kinds[partition] = survey.kinds[partition] or {}
      table.insert(survey.kinds[partition], kind)
    elseif word == "requirements" or word == "preferences" then
      survey[word] = rest == "yes"
    end
  end
  file:close()
  return survey
end

-- Of the job's partitions: the kinds that are known, whether all are, and the set of their names.
local function kinds_for(job, partitions, survey)
  local names = text_of(job.partition)
  for name, partition in pairs(partitions) do
    if not names and partition.flag_default == 1 then names = name end
  end
  local known, complete, chosen = {}, true, {}
  for name in (names or ""):gmatch("[^,]+") do
    chosen[name] = true
    for _, kind in ipairs(survey.kinds[name] or {{}}) do
      if next(kind) then table.insert(known, kind) else complete = false end
    end
  end
  return known, complete, chosen
end

local function quoted(word)
  return "'" .. word:gsub("'", "'\\''") .. "'"
end

local function is_hybrid(kinds)
  for _, kind in ipairs(kinds) do
    if kind.E then return true end
  end
  return false
end

local answers, answers_since = {}, 0

-- What `bindctl needs` says, or nil if it finds fault with the request, which is the node's to say.
local function needs_of(request, tasks, kinds)
  if os.time() - answers_since > MEMORY_SECONDS then answers, answers_since = {}, os.time() end
  local command = string.format("timeout 5 %s needs -tasks %d %s -binding %s 2>&1", quoted(settings.bindctl),
                                math.min(tasks, MOST_SLOTS), is_hybrid(kinds) and "" or "-one_kind", quoted(request))
  if answers[command] == nil then
    local pipe = assert(io.popen(command))
    local text = pipe:read("*a")
    pipe:close()
    local needs = {unit = text:match("^unit=(%w+)\n"), units = tonumber(text:match("\nunits=(%d+)") or 0),
                   per_task = tonumber(text:match("\nunits_per_task=(%d+)") or 0),
                   shape = text:find("\nshape=true") ~= nil, all = text:match("\nall=(%w+)"), terms = {}}
    for measure, least in text:gmatch("\nleast%.([%w_]+)=(%d+)") do
      table.insert(needs.terms, {measure = measure, least = tonumber(least)})
    end
    if not needs.unit then slurm.log_info("bindd: a job is not steered: %s", text) end
    answers[command] = needs.unit and needs or false
  end
  return answers[command] or nil
end

local function request_of(job)
  for _, variable in pairs(job.spank_job_env or {}) do
    local request = variable:match("^BINDD_REQUEST=(.+)")
    if request then return request end
  end
  return nil
end

-- The fewest tasks that the job's fullest node can have, and the most.
local function tasks_per_node(job)
  local tasks = given(job.num_tasks, slurm.NO_VAL)
  local limit = given(job.ntasks_per_node, slurm.NO_VAL16)
  if not tasks then return limit or 1, limit or 1 end
  local fewest_nodes = given(job.min_nodes, slurm.NO_VAL) or 1
  local most_nodes = given(job.max_nodes, slurm.NO_VAL) or tasks
  local most = math.max(1, math.min(tasks - fewest_nodes + 1, limit or tasks))
  return math.min(math.ceil(tasks / most_nodes), most), most
end

local function count_in(kind, measure)
  return kind[measure] and kind[measure].count or 0
end

local function first_unmet(kind, needs)
  for _, term in ipairs(needs.terms) do
    if count_in(kind, term.measure) < term.least then return term end
  end
  return nil
end

local function kinds_that_meet(kinds, needs)
  local able = {}
  for _, kind in ipairs(kinds) do
    if not first_unmet(kind, needs) then table.insert(able, kind) end
  end
  return able
end

local NOUNS = {T = "thread", C = "core", E = "efficiency core", Y = "L2 cache", X = "L3 cache",
               S = "socket", N = "NUMA node"}

local function why_never(kinds, needs)
  local term, most = first_unmet(kinds[1], needs), 0
  for _, kind in ipairs(kinds) do most = math.max(most, count_in(kind, term.measure)) end
  if most >= term.least then return "no node of the partition has all that the request needs" end
  local unit, domain = term.measure:match("^(%u+)_?i?n?_?(%u?)$")
  return string.format("the request needs %d %s%s%s in one %s, and the most that a node of the partition has is %d",
                       term.least, NOUNS[unit:sub(-1)], term.least == 1 and "" or "s",
                       #unit > 1 and " of efficiency cores" or "", NOUNS[domain] or "node", most)
end

local function tasks_on_emptiest_node(job)
  local tasks, each = given(job.num_tasks, slurm.NO_VAL), given(job.ntasks_per_node, slurm.NO_VAL16)
  if not tasks then return each or 1 end
  return math.max(1, tasks - (each or tasks) * ((given(job.max_nodes, slurm.NO_VAL) or tasks) - 1))
end

local function share_of(job)
  return {cpus_per_task = given(job.cpus_per_task, slurm.NO_VAL16) or 1,
          threads = given(job.threads_per_core, slurm.NO_VAL16),
          tasks = given(job.num_tasks, slurm.NO_VAL) or 1,
          nodes = given(job.min_nodes, slurm.NO_VAL) or 1,
          most_nodes = given(job.max_nodes, slurm.NO_VAL) or math.huge,
          fullest = tasks_per_node(job), emptiest = tasks_on_emptiest_node(job)}
end

-- Each kind that the job may get, with how many. With no such kind, or no choice, all have enough.
local function offers_of(job, kinds, partitions)
  local usable = #kinds > 1 and usable_nodes(settings.survey .. ".nodes", job, partitions) or {}
  local offers, all = {}, {}
  for _, kind in ipairs(kinds) do
    local tally = usable[kind.name]
    if tally then table.insert(offers, {kind = kind, count = tally.count, listed = tally.listed}) end
    usable[kind.name] = nil -- several partitions may have it
    table.insert(all, {kind = kind, count = slurm.NO_VAL, listed = 0})
  end
  return #offers > 0 and offers or all
end

-- Has Slurm count what the binding will hold, and says whether that takes whole nodes. Slurm
-- allocates by tasks, and --mincpus only chooses the nodes.
local function size(job, needs, offers, changes)
  local share = share_of(job)
  local per_task, is_whole = sizing.choose(offers, needs, share)
  local old = share.cpus_per_task
  if per_task > old and per_task < slurm.NO_VAL16 then
    changes.cpus_per_task = per_task
    changes.min_cpus = math.ceil((given(job.min_cpus, slurm.NO_VAL) or 1) / old) * per_task
    if text_of(job.tres_per_task) then
      changes.tres_per_task = job.tres_per_task:gsub("%f[%w]cpu([=:])%d+", "cpu%1" .. per_task)
    end
  end
  -- Only the node knows how large a part "all" is, so the user's own count is trusted for that.
  is_whole = is_whole or needs.all == "host" or (needs.all == "part" and old == 1)
  if is_whole and job.shared ~= slurm.JOB_SHARED_NONE then
    changes.shared = slurm.JOB_SHARED_NONE
    -- Without a number of tasks, an exclusive job would get as many slots as fit.
    if not (given(job.num_tasks, slurm.NO_VAL) or given(job.ntasks_per_node, slurm.NO_VAL16)) then
      changes.ntasks_per_node = 1
    end
  end
  return is_whole
end

-- Slurm divides the tasks later, so a node must suit as many as it may get. But more than the
-- smallest node has would keep the job from nodes that it may need.
local function needs_of_each_node(request, kinds, fewest, most)
  local least = needs_of(request, fewest, kinds)
  if not least then return nil end
  local usable = kinds_that_meet(kinds, least)
  for _, kind in ipairs(usable) do
    most = math.min(most, math.floor(count_in(kind, least.unit) / math.max(1, least.per_task)))
  end
  local fullest = needs_of(request, math.max(fewest, most), kinds)
  return fullest and #kinds_that_meet(usable, fullest) == #usable and fullest or least
end

local function require_term(job, term, changes)
  local before = changes.extra or (text_of(job.extra) and "(" .. job.extra .. ")")
  changes.extra = before and before .. "&" .. term or term
end

local function require_shape(job, needs, changes)
  for _, term in ipairs(needs.terms) do
    require_term(job, string.format("bindd_%s>=%d", term.measure, term.least), changes)
  end
end

-- Those nodes would refuse the job, since its binding would hold more than Slurm counted.
local function avoid_larger_units(job, needs, kinds, changes)
  local share, avoided = share_of(job), {}
  for _, kind in ipairs(kinds) do
    local is_larger = sizing.per_task(kind, needs, share) > (changes.cpus_per_task or share.cpus_per_task)
    if is_larger and not avoided[kind.name] then
      require_term(job, "bindd_kind!=" .. kind.name, changes)
      avoided[kind.name] = true
    end
  end
end

-- A node invites by its own CPUs, with the threads that --threads-per-core leaves idle.
local function idle_thread_factor(job, kinds)
  local used, factor = given(job.threads_per_core, slurm.NO_VAL16), 1
  for _, kind in ipairs(kinds) do
    if used and kind.C then factor = math.max(factor, kind.C.cpus / used) end
  end
  return factor
end

-- A preference that matches replaces the job's constraint, and so must repeat it.
local function prefer_unsplit(job, cpus, rungs, changes)
  local constraint = text_of(job.features)
  local is_whole_node = (changes.shared or job.shared) == slurm.JOB_SHARED_NONE
  if cpus < 2 or is_whole_node or text_of(job.prefer) or text_of(job.req_nodes) then return end
  if constraint then
    local has_or, has_and = constraint:find("|", 1, true), constraint:find("[&,]")
    if constraint:find("[][()*]") or (has_or and has_and) then return end
    constraint = has_or and "(" .. constraint .. ")" or constraint
  end
  for _, rung in ipairs(rungs) do
    if rung >= cpus then
      changes.prefer = string.format("%sbindd_fit%d", constraint and constraint .. "&" or "", rung)
      return
    end
  end
end

-- The fields to change, or nil and why no node could ever take the job.
local function plan(job, partitions)
  local request, changes = request_of(job), {}
  if not request and not settings.prefer then return changes end
  local survey = read_survey()
  local kinds, complete, chosen = kinds_for(job, partitions, survey)
  if #kinds == 0 then return changes end
  local fewest, most = tasks_per_node(job)

  local needs = request and needs_of(request, fewest, kinds)
  if needs and needs.units > 0 then
    local able = kinds_that_meet(kinds, needs)
    if #able == 0 then
      if complete then return nil, why_never(kinds, needs) end
      return changes
    end
    local is_whole = size(job, needs, offers_of(job, able, chosen), changes)
    local each = needs_of_each_node(request, kinds, tasks_on_emptiest_node(job), most) or needs
    if survey.requirements then
      -- What the agent keeps for a reservation is not published as available. And Slurm holds a job
      -- for good if a node that it lists lacks the shape for a moment.
      local can_wait = not text_of(job.reservation) and not text_of(job.req_nodes)
      if can_wait and (each.shape or is_hybrid(able)) then require_shape(job, each, changes) end
      if not is_whole then avoid_larger_units(job, needs, kinds_that_meet(kinds, each), changes) end
    end
    if each.shape then return changes end
  end

  if settings.prefer and survey.preferences then
    local per_task = changes.cpus_per_task or given(job.cpus_per_task, slurm.NO_VAL16) or 1
    prefer_unsplit(job, most * per_task * idle_thread_factor(job, kinds), survey.rungs, changes)
  end
  return changes
end

-- A job's AdminComment ends in "bindd: " and a note, a record for each node, or both. The nodes write
-- at the same time, and only here, under the lock, can what they write be joined.
local function join_records(change, job)
  local sites, new = (change.admin_comment or ""):match("^(.-)bindd: (.*)$")
  local old = (job.admin_comment or ""):match("bindd: (.*)$")
  if not new or not old then return end
  local parts, place_of, note = {}, {}, ""
  for _, text in ipairs({old, new}) do
    local rest = ("; " .. text):gsub("; ((%S+) %S+ CPUs [%d,-]+ run (%d+))", function(record, node, run)
      if tonumber(run) == job.restart_cnt + 1 then
        place_of[node] = place_of[node] or #parts + 1
        parts[place_of[node]] = record
      end
      return ""
    end)
    if rest ~= "" then note = rest:sub(3) end
  end
  if note ~= "" then table.insert(parts, 1, note) end
  change.admin_comment = sites .. "bindd: " .. table.concat(parts, "; ")
end

local function modify(change, job)
  join_records(change, job)
  -- The preference repeats the old constraint, and would overrule the new one. Slurm ignores an
  -- empty value here, so it becomes the new constraint itself.
  local is_pending = job.job_state % 256 == 0
  if settings.prefer and is_pending and text_of(change.features) and not change.prefer then
    change.prefer = change.features
  end
end

local function guarded(work, ...)
  local worked, result, reason = pcall(work, ...)
  if worked then return result, reason end
  slurm.log_error("bindd: %s; the job is left as it is", tostring(result))
  return {}
end

local bindd = {}

-- Runs after the site's own two functions, on what they accept.
function bindd.steer(options)
  for name, value in pairs(options or {}) do
    if type(value) == type(settings[name]) then
      settings[name] = value
    else
      slurm.log_error("bindd: %s", "the options are prefer = true, survey = \"FILE\" and bindctl = \"FILE\"")
    end
  end
  local sites_submit, sites_modify = slurm_job_submit, slurm_job_modify

  function slurm_job_submit(job, partitions, ...)
    local verdict = sites_submit and sites_submit(job, partitions, ...) or slurm.SUCCESS
    if verdict ~= slurm.SUCCESS then return verdict end
    local changes, reason = guarded(plan, job, partitions)
    if not changes then
      slurm.log_user("bindd: %s", reason)
      return slurm.ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE or slurm.ERROR
    end
    for field, value in pairs(changes) do job[field] = value end
    return slurm.SUCCESS
  end

  function slurm_job_modify(change, job, ...)
    local verdict = sites_modify and sites_modify(change, job, ...) or slurm.SUCCESS
    if verdict == slurm.SUCCESS then guarded(modify, change, job) end
    return verdict
  end
end

return bindd
