-- Which nodes a job may get, by what slurm-survey wrote of them. Where the job or the survey is
-- too vague to tell, a node is taken to do.

local MOST_NAMES = 100000
local PER_CPU = 2 ^ 63 -- Slurm's mark on an amount of memory

local function add_names(term, names, budget)
  local before, ranges, after = term:match("^(.-)%[(.-)%](.*)$")
  if not before then
    names[term] = true
    return assert(budget > 0 and budget - 1, "a list of nodes is too long")
  end
  for first, last in ranges:gmatch("(%d+)%-?(%d*)") do
    for number = tonumber(first), tonumber(last) or tonumber(first) do
      budget = add_names(before .. string.format("%0" .. #first .. "d", number) .. after, names, budget)
    end
  end
  return budget
end

-- The set of names in a list such as "gpu1,n[01-03,7]", or nil if it is empty.
local function names_in(hostlist)
  local names, budget = {}, MOST_NAMES
  local terms = (hostlist or ""):gsub("%b[]", function(ranges) return (ranges:gsub(",", ";")) end)
  for term in terms:gmatch("[^,%s]+") do budget = add_names(term, names, budget) end
  return next(names) and names or nil
end

-- Of --constraint or --extra: terms joined by & , and |, from left to right, and parentheses.
local function holds(expression, term_holds)
  if not expression or expression == "" then return true end
  local result = false
  local function flat(text)
    result = true
    for operator, digit in ("&" .. text):gmatch("([&,|])%(?([01])") do
      if operator == "|" then result = result or digit == "1" else result = result and digit == "1" end
    end
    return result and "1" or "0"
  end
  local text = "(" .. expression:gsub("[^&,|()]+", function(term) return term_holds(term) and "1" or "0" end) .. ")"
  repeat
    local reduced
    text, reduced = text:gsub("%([^()]*%)", flat)
  until reduced == 0
  return result
end

local function has_features(group, constraint)
  if (constraint or ""):find("[][*]") then return true end
  return holds(constraint, function(name) return ("," .. group.features .. ","):find("," .. name .. ",", 1, true) end)
end

local function has_keys(group, extra)
  return holds(extra, function(term)
    local key, operator, wanted = term:match("^(.-)([!<>=]+)(.*)$")
    if not key or key:find("^bindd_") then return true end
    local _, before = ("," .. group.keys):find("," .. key .. "=", 1, true)
    if not before then return false end
    local value = group.keys:match("[^,]*", before)
    if tonumber(value) and tonumber(wanted) then value, wanted = tonumber(value), tonumber(wanted) end
    if operator == "!=" then return value ~= wanted end
    return operator:find(value == wanted and "=" or value < wanted and "<" or ">", 1, true)
  end)
end

-- A request reads "gres/gpu:a100:2", and a node "gpu:a100:4(S:0-1)".
local function has_gres(group, job)
  for _, field in ipairs({"tres_per_node", "tres_per_job", "tres_per_socket", "tres_per_task"}) do
    for request in (job[field] or ""):gmatch("gres[/:]([^,]+)") do
      local name, count = request:match("^(.-)[:=](%d+)%a?$")
      if count ~= "0" and not ("," .. group.gres):find("," .. (name or request), 1, true) then return false end
    end
  end
  return true
end

local function suits(group, job)
  local memory = job.pn_min_memory or 0
  return (memory >= PER_CPU or memory <= (tonumber(group.memory) or memory))
         and has_features(group, job.features) and has_keys(group, job.extra) and has_gres(group, job)
end

-- For each kind of node, by its name: how many the job may get, and how many of them it lists.
return function(path, job, partitions)
  local listed, excluded = names_in(job.req_nodes), names_in(job.exc_nodes) or {}
  local reserved = nil
  for name in (job.reservation or ""):gmatch("[^,]+") do
    reserved = (reserved or "") .. "," .. ((slurm.reservations[name] or {}).node_list or "")
  end
  reserved = names_in(reserved)

  local usable, seen = {}, {}
  for line in io.lines(path) do
    local partition, kind, memory, features, gres, keys, names = line:match(("([^|]*)|"):rep(6) .. "(.*)")
    if partitions[partition] and suits({memory = memory, features = features, gres = gres, keys = keys}, job) then
      local tally = usable[kind] or {count = 0, listed = 0}
      for name in names:gmatch("[^,]+") do
        if not seen[name] and not excluded[name] and (not reserved or reserved[name]) then
          seen[name], usable[kind] = true, tally
          tally.count = tally.count + 1
          tally.listed = tally.listed + (listed and listed[name] and 1 or 0)
        end
      end
    end
  end
  return usable
end
